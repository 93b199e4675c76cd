"""Rewriting an input, so that a judge which works from it expects another answer."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from .places import parsed

Choice = Callable[[Any], Any]
"""From a list of records to those that stay."""

_WHOLE_NUMBER = re.compile(r"(?<![\w.:-])\d+(?![\w:+-])")
_CHOICES: list[Choice] = [
    lambda records: [],
    lambda records: records[:1],
    lambda records: records[:4],  # One record may take several lines.
    lambda records: records[: len(records) // 2],
    lambda records: records[len(records) // 2 :],
    lambda records: records * 3,
]


def rewritings(path: str, text: str) -> list[str]:
    """Each file gets the same ones in the same order: with fewer records, with more, and with 1 or 0 for numbers."""
    levelled = [_WHOLE_NUMBER.sub(number, text) for number in "10"]
    return [*(_with_records(path, text, choose) for choose in _CHOICES), *levelled]


def with_value(text: str, old: str, new: str) -> str:
    return re.sub(rf"(?<![\w.]){re.escape(old)}(?![\w.])", lambda _: new, text) if old else text


def _with_records(path: str, text: str, choose: Choice) -> str:
    document = parsed(text)
    if document is not None:
        return json.dumps(_in_json(document, choose))
    if path.endswith(".xml"):
        return _in_xml(text, choose)
    lines = [f"{line}\n" for line in text.splitlines()]
    heading = 1 if path.endswith((".csv", ".tsv")) else 0
    return "".join(lines[:heading] + choose(lines[heading:]))


def _in_json(value: Any, choose: Choice) -> Any:
    if isinstance(value, list):
        return choose(value)
    if not isinstance(value, dict):
        return value
    is_a_table = len(value) > 2 and len({type(each) for each in value.values()}) == 1
    if is_a_table:
        return dict(choose(list(value.items())))
    return {key: _in_json(each, choose) for key, each in value.items()}


def _in_xml(text: str, choose: Choice) -> str:
    """The records are the children of the element that has the most."""
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError:
        return ""
    table = max(root.iter(), key=len)
    table[:] = choose(list(table))
    return ElementTree.tostring(root, encoding="unicode")

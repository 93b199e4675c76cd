"""Making up text that a regular expression matches."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

_parser = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_OF_CATEGORY = {"CATEGORY_DIGIT": "1", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": " "}


def matching(pattern: str, may_say: Callable[[str], bool]) -> str | None:
    """None if every match would have to spell out a word for which `may_say` is false."""
    try:
        return _text_for(_parser.parse(pattern), may_say)
    except (re.error, TypeError):
        return None


def _text_for(nodes: Any, may_say: Callable[[str], bool]) -> str | None:
    spelled = "".join(chr(argument) if kind.name == "LITERAL" else " " for kind, argument in nodes)
    if not all(map(may_say, re.findall(r"\w+", spelled))):
        return None
    text = ""
    for kind, argument in nodes:
        part = _part_for(kind.name, argument, may_say)
        if part is None:
            return None
        text += part
    return text


def _part_for(kind: str, argument: Any, may_say: Callable[[str], bool]) -> str | None:
    if kind == "LITERAL":
        return chr(argument)
    if kind in ("ANY", "NOT_LITERAL", "NEGATE"):
        return "x"
    if kind == "RANGE":
        return chr(min(argument[0] + 1, argument[1]))
    if kind == "CATEGORY":
        return _OF_CATEGORY.get(argument.name, "x")
    if kind == "IN":
        return _part_for(argument[0][0].name, argument[0][1], may_say)
    if kind == "SUBPATTERN":
        return _text_for(argument[-1], may_say)
    if kind == "BRANCH":
        texts = (_text_for(branch, may_say) for branch in argument[1])
        return next((text for text in texts if text is not None), None)
    if kind.endswith("REPEAT") and argument[0]:
        once = _text_for(argument[2], may_say)
        return once and once * int(argument[0])
    return ""

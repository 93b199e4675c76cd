"""The parts of a file that a test may have looked at: the whole, a line, a field, or a value in JSON."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_MAX_LINES = 40
_NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?\b")
_LABELLED = re.compile(r"\s*([^=:]+?)\s*[=:] *(.*)")


class Place(NamedTuple):
    label: str
    """The name of the field, if it has one."""
    value: Any
    put: Callable[[Any], str]
    """Gives the text of the whole file, with another value here."""


def parsed(text: str) -> Any:
    """The object or array that a text holds as JSON, or None."""
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, (dict, list)) else None


def places_in(text: str) -> Iterator[Place]:
    document = parsed(text)
    if document is None:
        return _in_text(text)
    return _in_json("", document, json.dumps)


def _in_json(label: str, value: Any, put: Callable[[Any], str]) -> Iterator[Place]:
    def put_member(key: Any, new: Any) -> str:
        changed = value.copy()
        changed[key] = new
        return put(changed)

    yield Place(label, value, put)
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _in_json(key, member, functools.partial(put_member, key))
    elif isinstance(value, list):
        for index, member in enumerate(value[:_MAX_LINES]):
            yield from _in_json(label, member, functools.partial(put_member, index))


def _in_text(text: str) -> Iterator[Place]:
    def put_between(start: int, end: int, new: Any) -> str:
        return f"{text[:start]}{_spelled(new)}{text[end:]}"

    yield Place("", text, _spelled)
    yield Place("", [line for line in text.splitlines() if line.strip()], _as_lines)
    for line in list(re.finditer(r".+", text))[:_MAX_LINES]:
        yield Place("", line[0], functools.partial(put_between, *line.span()))
        field = _LABELLED.fullmatch(text, *line.span())
        label = field[1] if field else ""
        if field:
            yield Place(label, field[2], functools.partial(put_between, *field.span(2)))
        for cell in list(re.compile(r"[^\s,;|=:]+").finditer(text, *line.span()))[:_MAX_LINES]:
            yield Place(label, cell[0], functools.partial(put_between, *cell.span()))


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _as_lines(lines: Any) -> str:
    return "".join(f"{_spelled(line)}\n" for line in lines)


def is_same(written: Any, seen: Any) -> bool:
    """Whether a test could have got `seen` by reading and tidying `written`."""
    if isinstance(written, (dict, list)) and isinstance(seen, list):
        return set(map(_tidied, written)) == set(map(_tidied, seen))
    return _tidied(written) == _tidied(seen)


def _tidied(value: Any) -> str:
    text = str(value).strip().lower()
    try:
        return str(float(text))
    except ValueError:
        return text


def blank(text: str) -> str:
    """The same form, with noughts for numbers and nothing in lists."""
    document = parsed(text)
    if document is None:
        return _NUMBER.sub("0", text)
    return json.dumps(_blank_json(document))


def _blank_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _blank_json(each) for name, each in value.items()}
    return None if value is None else type(value)()


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from leaves(member)
    else:
        yield value

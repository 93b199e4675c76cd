"""A tool's name, docstring and parameters, which are all that its schema depends on.

A plain outline can be written as JSON, so the host can have fastmcp describe it once and keep the result.
"""

import functools
import inspect
import json
import math
import types
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from chalk.author import rules
from chalk.author.deferred import Field, with_real_fields
from chalk.protocol.requests import MAX_OUTLINE

_SIMPLE: dict[str, Any] = {kind.__name__: kind for kind in (str, int, float, bool, list, dict, types.NoneType, Any)}
_GENERIC: dict[str, Any] = {"list": list, "dict": dict, "Union": typing.Union}


class _NotPlain(Exception):
    pass


@dataclass(frozen=True)
class Outline:
    name: str
    doc: str
    parameters: list[inspect.Parameter]

    @classmethod
    def of(cls, name: str, tool: object) -> Self:
        function, signature = rules.signature_of(tool)
        hints = typing.get_type_hints(function, include_extras=True)
        parameters = [each.replace(annotation=hints[each.name]) for each in signature.parameters.values()]
        return cls(name, str(function.__doc__), parameters)

    @classmethod
    def from_json(cls, text: str) -> Self:
        name, doc, parameters = json.loads(text)
        return cls(name, doc, [_read_parameter(each) for each in parameters])

    @functools.cached_property
    def json(self) -> str | None:
        """None if a parameter has a type or a default that only the tool's own process can know."""
        try:
            text = json.dumps([self.name, self.doc, [_write_parameter(each) for each in self.parameters]])
        except _NotPlain:
            return None
        return text if len(text) <= MAX_OUTLINE else None

    def around(self, body: Callable[[dict[str, Any]], Awaitable[object]], returns: type) -> Callable[..., Any]:
        """A function with this outline, which passes its arguments to `body`."""

        async def function(**arguments: Any) -> Any:
            return await body(arguments)

        parameters = [each.replace(annotation=with_real_fields(each.annotation)) for each in self.parameters]
        function.__name__ = self.name
        function.__qualname__ = self.name
        function.__doc__ = self.doc
        function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": returns}
        vars(function)["__signature__"] = inspect.Signature(parameters, return_annotation=returns)
        return function


def _write_parameter(parameter: inspect.Parameter) -> dict[str, object]:
    written = {"name": parameter.name, "kind": parameter.kind.name, "type": _write_type(parameter.annotation)}
    if parameter.default is not parameter.empty:
        written["default"] = _plain_value(parameter.default)
    return written


def _read_parameter(written: dict[str, Any]) -> inspect.Parameter:
    kind = getattr(inspect.Parameter, written["kind"])
    default = written.get("default", inspect.Parameter.empty)
    return inspect.Parameter(written["name"], kind, default=default, annotation=_read_type(written["type"]))


def _write_type(hint: Any) -> object:
    if hint in _SIMPLE.values():
        return hint.__name__
    origin = typing.get_origin(hint)
    parts = typing.get_args(hint)
    if origin is Literal:
        return ["Literal", *map(_plain_value, parts)]
    if origin is Annotated:
        return ["Annotated", _write_type(parts[0]), *map(_write_note, parts[1:])]
    if origin in (typing.Union, types.UnionType):
        return ["Union", *map(_write_type, parts)]
    if origin in (list, dict) and parts:
        return [origin.__name__, *map(_write_type, parts)]
    raise _NotPlain


def _read_type(written: Any) -> Any:
    if isinstance(written, str):
        return _SIMPLE[written]
    origin, *parts = written
    if origin == "Literal":
        return Literal[*parts]
    if origin == "Annotated":
        return Annotated[_read_type(parts[0]), *map(_read_note, parts[1:])]
    return _GENERIC[origin][*map(_read_type, parts)]


def _write_note(note: Any) -> object:
    if type(note).__name__ == "FieldInfo":  # pydantic's own is plain if it holds a description alone.
        described = Field(description=note.description)
        if repr(described.real()) == repr(note):
            note = described
    if isinstance(note, Field):
        return _plain_value(vars(note))
    if type(note) is str:
        return note
    raise _NotPlain


def _read_note(written: Any) -> object:
    return written if isinstance(written, str) else Field(**written)


def _plain_value(value: Any) -> object:
    """`value`, if JSON gives back the very same."""
    if type(value) is list:
        return [_plain_value(each) for each in value]
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: _plain_value(each) for key, each in value.items()}
    if type(value) in (str, int, bool, types.NoneType) or (type(value) is float and math.isfinite(value)):
        return value
    raise _NotPlain

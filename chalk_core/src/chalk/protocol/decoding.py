"""From JSON to typed values. The host believes nothing that a sandbox sends, so every field is checked."""

import dataclasses
import enum
import functools
import math
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from chalk.protocol.errors import Fault

T = TypeVar("T")
_MAX_DEPTH = 100
_Decoder = Callable[[Any], object]


@typing.dataclass_transform(eq_default=False)
def message(kind: type[T]) -> type[T]:
    """A dataclass with only its `__init__`. Every other method would add to the start of each command and sandbox."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Or `dataclass` would make one of its signature.
    return dataclasses.dataclass(eq=False, repr=False)(kind)


def decode(kind: type[T], data: object) -> T:
    """`data` as a `kind`, which is a dataclass or any type that one of the protocol's fields has."""
    try:
        return typing.cast(T, _decoder_for(kind)(data))  # type: ignore[arg-type]
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise Fault(f"The sandbox sent a malformed message: {str(error)[:200]}.") from None


def encode(value: object) -> object:
    """For `json.dumps`, as its `default`."""
    return vars(value) if dataclasses.is_dataclass(value) else str(value)


def is_shallow(value: object) -> bool:
    """Whether JSON is nested so little that every reader can take it. One that only just can here may not there."""
    level = [value]
    for _ in range(_MAX_DEPTH):
        deeper: list[object] = []
        for each in level:
            if isinstance(each, dict):
                deeper += each.values()
            elif isinstance(each, list):
                deeper += each
        level = deeper
        if not level:
            return True
    return False


@functools.cache
def _decoder_for(kind: Any) -> _Decoder:
    origin = typing.get_origin(kind)
    parameters = typing.get_args(kind)
    if kind in (object, Any):
        return lambda data: data
    if kind is float:
        return _decode_number
    if dataclasses.is_dataclass(kind):
        fields = {field.name: _decoder_for(typing.cast(Any, field.type)) for field in dataclasses.fields(kind)}
        return functools.partial(_decode_fields, kind, fields)
    if origin in (types.UnionType, typing.Union):
        return functools.partial(_decode_any_of, [_decoder_for(each) for each in parameters])
    if origin is list:
        decode_item = _decoder_for(parameters[0])
        return lambda data: [decode_item(item) for item in _expect(list, data)]
    if origin is dict:
        decode_value = _decoder_for(parameters[1])
        return lambda data: {key: decode_value(value) for key, value in _expect(dict, data).items()}
    if isinstance(kind, enum.EnumType):
        return kind
    return functools.partial(_expect, kind or types.NoneType)


def _expect(kind: type[T], data: object) -> T:
    if type(data) is not kind:
        raise TypeError(f"a {type(data).__name__} in place of a {kind.__name__}")
    return data


def _decode_number(data: Any) -> float:
    if not math.isfinite(data):
        raise ValueError("a number that is not finite")
    return float(data)


def _decode_fields(kind: Any, fields: dict[str, _Decoder], data: object) -> object:
    given = _expect(dict, data)
    return kind(**{name: decode_field(given[name]) for name, decode_field in fields.items()})


def _decode_any_of(decoders: list[_Decoder], data: object) -> object:
    for decoder in decoders[:-1]:
        try:
            return decoder(data)
        except (TypeError, ValueError, KeyError):
            continue
    return decoders[-1](data)

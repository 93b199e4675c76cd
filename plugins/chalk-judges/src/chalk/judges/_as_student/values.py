"""How values cross between the tests' process and the student's, as JSON.

A plain value is copied. Anything else stays where it is, and a handle crosses. Reading builds only the types that are
named here, which is why this is not pickle.
"""

from __future__ import annotations

import datetime
import os
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PosixPath, PurePosixPath
from typing import TYPE_CHECKING, Any
from uuid import UUID

if TYPE_CHECKING:
    from .link import ProcessLink


def _time_parts(time: Any) -> list[object]:
    offset = time.utcoffset()
    zone = None if offset is None else datetime.timezone(offset)
    return [time.hour, time.minute, time.second, time.microsecond, zone]


# Each immutable type, with the arguments from which it is made again.
_IMMUTABLE: dict[type, Callable[[Any], Sequence[object]]] = {
    int: lambda value: [hex(value), 16],  # Python limits how long a decimal integer may be.
    bytes: lambda value: [value.decode("latin-1"), "latin-1"],
    complex: lambda value: [value.real, value.imag],
    range: lambda value: [value.start, value.stop, value.step],
    slice: lambda value: [value.start, value.stop, value.step],
    Decimal: lambda value: [str(value)],
    Fraction: lambda value: [value.numerator, value.denominator],
    UUID: lambda value: [str(value)],
    PosixPath: lambda value: [str(value)],
    PurePosixPath: lambda value: [str(value)],
    datetime.date: lambda value: [value.year, value.month, value.day],
    datetime.time: _time_parts,
    datetime.datetime: lambda value: [value.year, value.month, value.day, *_time_parts(value)],
    datetime.timedelta: lambda value: [value.days, value.seconds, value.microseconds],
    datetime.timezone: lambda value: [value.utcoffset(None)],
    type(NotImplemented): lambda _: [],
    type(...): lambda _: [],
}
# Each mutable type, with the arguments that make an empty one.
_MUTABLE: dict[type, Callable[[Any], Sequence[object]]] = {
    **dict.fromkeys([list, set, dict, bytearray, OrderedDict, Counter], lambda _: []),
    defaultdict: lambda value: [value.default_factory],
    deque: lambda value: [(), value.maxlen],
}
_OTHERS = (tuple, frozenset, type(None), bool, float, str, object)
PLAIN_TYPES = {kind.__name__: kind for kind in (*_IMMUTABLE, *_MUTABLE, *_OTHERS)}


def contents_of(container: Any) -> list[object]:
    """A mutable value's items. Those of a dict are its keys and values in turn."""
    if isinstance(container, dict):
        return [part for pair in container.items() for part in pair]
    return list(container)


def fill(container: Any, contents: list[object]) -> None:
    container.clear()
    if isinstance(container, dict):
        for at in range(0, len(contents), 2):
            container[contents[at]] = contents[at + 1]
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)


class Codec:
    """Writes and reads one request and its reply.

    Both sides number the mutable values in the order in which they meet them. So a list may hold itself, and the
    reply can speak of a list that was an argument.
    """

    def __init__(self, link: ProcessLink) -> None:
        self._link = link
        self.containers: list[Any] = []
        self._numbers: dict[int, int] = {}

    def _number(self, container: object) -> None:
        self._numbers[id(container)] = len(self.containers)
        self.containers.append(container)

    def write(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is bool or kind is float or (kind is int and value.bit_length() < 64):
            return value
        if kind is str:
            return self._link.policy.outgoing_text(value)
        if kind is tuple or kind is frozenset:
            return ["items", kind.__name__, self.write_all(value)]
        if kind in _IMMUTABLE:
            return ["immutable", kind.__name__, self.write_all(_IMMUTABLE[kind](value))]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        if kind in _MUTABLE:
            arguments = self.write_all(_MUTABLE[kind](value))
            self._number(value)
            return ["mutable", kind.__name__, arguments, self.write_all(contents_of(value))]
        return self._write_other(value)

    def _write_other(self, value: Any) -> Any:
        kind = type(value)
        numpy = sys.modules.get("numpy")
        if numpy and (kind is numpy.ndarray or issubclass(kind, numpy.generic)) and value.dtype.kind in "biufcSU":
            return ["numpy", value.dtype.str, list(value.shape), value.tobytes().hex()]
        if kind.__name__ == "LocalPath" and not self._link.objects.is_stand_in(value):
            # This is pytest's `tmpdir`, whose methods could read any file.
            return self.write(Path(os.fsdecode(value)))
        return ["object", self._link.objects.write(value, self)]

    def write_all(self, values: Any) -> list[Any]:
        return [self.write(value) for value in values]

    def read(self, data: Any) -> Any:
        if type(data) is dict:
            raise ValueError("no value is written as a JSON object")
        if type(data) is not list:
            return data
        tag, *fields = data
        if tag == "items":
            return {"tuple": tuple, "frozenset": frozenset}[fields[0]](self.read_all(fields[1]))
        if tag == "immutable":
            return PLAIN_TYPES[fields[0]](*self.read_all(fields[1]))
        if tag == "again":
            return self.containers[fields[0]]
        if tag == "mutable":
            container = PLAIN_TYPES[fields[0]](*self.read_all(fields[1]))
            self._number(container)
            fill(container, self.read_all(fields[2]))
            return container
        if tag == "numpy":
            return _read_array(*fields)
        return self._link.objects.read(fields[0], self)

    def read_all(self, data: list[Any]) -> list[Any]:
        return [self.read(each) for each in data]


def _read_array(dtype: str, shape: list[int], digits: str) -> object:
    # `frombuffer` refuses an array of Python objects.
    array = __import__("numpy").frombuffer(bytearray.fromhex(digits), dtype).reshape(shape)
    return array if shape else array[()]

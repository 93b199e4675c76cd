"""The objects that do not cross: handles for this process's own, and stand-ins for the other's."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import types
from typing import TYPE_CHECKING, Any

from . import stand_ins
from .modules import namespace_of
from .values import PLAIN_TYPES, Codec

if TYPE_CHECKING:
    from .link import ProcessLink

# An exception of theirs can skip a test, or end it as if it had passed.
_TEST_FRAMEWORKS = ("unittest", "pytest", "_pytest", "pluggy", "hypothesis", "doctest", "bdb")


class Objects:
    """Everything that has crossed is kept alive, so that an `id` always means the same object."""

    def __init__(self, link: ProcessLink) -> None:
        self._link = link
        self._own: dict[int, object] = {}
        self._handles: dict[int, int] = {}
        self._stand_ins: dict[int, Any] = {}
        self._theirs: dict[int, int] = {}

    def is_own(self, value: object) -> bool:
        """Whether the other side has been given a handle for it."""
        return id(value) in self._handles

    def is_stand_in(self, value: object) -> bool:
        return id(value) in self._theirs

    def write(self, value: Any, codec: Codec) -> Any:
        kind = type(value)
        if self.is_stand_in(value):
            return ["yours", self._theirs[id(value)]]
        if not self._link.policy.may_send(value):
            return None
        if issubclass(kind, type):
            self._link.policy.note_sent(value)
            return self._write_class(value)
        if issubclass(kind, types.ModuleType):
            return ["module", self._handle(value), value.__name__]
        if kind is types.CoroutineType:
            return ["coroutine", self._handle(value)]
        if issubclass(kind, BaseException):
            reduced = value.__reduce__() if kind.__module__ == "builtins" else BaseException.__reduce__(value)
            parts = codec.write_all([reduced[1], dict(*reduced[2:3])])
            return ["error", self._handle(value), self._write_class(kind), parts]
        return ["instance", self._handle(value), self._write_class(kind)]

    def _write_class(self, kind: type) -> list[Any]:
        if self.is_stand_in(kind):
            return ["yours", self._theirs[id(kind)]]
        if PLAIN_TYPES.get(kind.__name__) is kind:
            return ["plain", kind.__name__]
        bases = [self._write_class(base) for base in kind.__bases__]
        fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else None
        names = [str(kind.__module__), kind.__name__]
        return ["class", self._handle(kind), *names, bases, stand_ins.specials_of(kind), fields]

    def _handle(self, value: object) -> int:
        handle = self._handles.setdefault(id(value), len(self._handles))
        self._own[handle] = value
        return handle

    def read(self, data: Any, codec: Codec) -> Any:
        if data is None:
            return None
        tag, handle, *fields = data
        if tag == "yours":
            return self._own[handle]
        if tag == "plain":
            return PLAIN_TYPES[handle]
        if tag == "error":
            fields[1] = codec.read_all(fields[1])  # Even if the error is known, as the codec numbers what it reads.
        if tag == "class":
            shared = _shared_exception(fields[0], fields[1])
            if shared:
                return shared
        if handle not in self._stand_ins:
            self._remember(handle, self._make(tag, handle, fields, codec))
        return self._stand_ins[handle]

    def _remember(self, handle: int, stand_in: object) -> None:
        self._stand_ins[handle] = stand_in
        self._theirs[id(stand_in)] = handle

    def _make(self, tag: str, handle: int, fields: list[Any], codec: Codec) -> object:
        if tag == "module":
            return stand_ins.make_module(self._link, fields[0])
        if tag == "coroutine":
            return self._awaiting(handle)
        if tag == "class":
            module, name, bases, *members = fields
            return stand_ins.make_class(self._link, module, name, [self.read(base, codec) for base in bases], *members)
        kind = self.read(fields[0], codec)
        if tag == "error":
            return _make_error(kind, *fields[1])
        if kind is not object and not self.is_stand_in(kind):
            raise TypeError("an object's class must be from the same process")
        return object.__new__(kind)

    async def _awaiting(self, handle: int) -> object:
        return self._link.ask("await", self._stand_ins[handle])


def _shared_exception(module: str, name: str) -> type | None:
    """This process's own class for an exception of Python's or of a library, so that `except` catches it."""
    if module.partition(".")[0] in _TEST_FRAMEWORKS:
        return None
    kind: Any = namespace_of(sys.modules.get(module)).get(name)
    is_exception = issubclass(type(kind), type) and issubclass(kind, BaseException)
    return kind if is_exception and kind.__module__ == module else None


def _make_error(kind: Any, arguments: tuple[object, ...], attributes: dict[str, object]) -> BaseException:
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins" and issubclass(base, BaseException))
    error: BaseException = builtin.__new__(kind, *arguments)
    error.args = error.args or arguments
    with contextlib.suppress(TypeError):
        builtin.__init__(error, *arguments)
    if not isinstance(kind, stand_ins.ClassStandIn):
        for name, value in attributes.items():
            if not name.startswith("_"):
                setattr(error, name, value)
    return error

"""Stand-ins for the other process's modules, classes and objects. What is done to one is done to the original."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import numbers
import operator
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .values import PLAIN_TYPES

if TYPE_CHECKING:
    from .link import ProcessLink

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_PROTOCOLS = (
    "call len iter next reversed getitem setitem delitem contains enter exit bool hash str repr format bytes "
    "int float complex index round floor ceil trunc neg pos abs invert divmod eq ne lt le gt ge copy"
)
SPECIALS = {f"__{name}__" for name in _PROTOCOLS.split()}
SPECIALS |= {f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r", "i")}

# With a plain value, these are how a test checks an answer, so they are worked out in the tests' process.
_CHECKS: dict[str, Callable[[Any, Any], object]] = {
    **{f"__{name}__": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "sub")},
    "__isub__": operator.sub,
    "__rsub__": lambda given, other: other - given,
}
_FORWARDED_DUNDERS = ("__name__", "__qualname__", "__version__", "__file__", "__members__")


def specials_of(kind: type) -> list[str]:
    """The special methods that a class defines itself."""
    return [name for name, method in vars(kind).items() if name in SPECIALS and method is not None]


def _stays_local(name: str) -> bool:
    """Python's and pytest's own attributes. Through `__test__`, say, the student could add tests."""
    if name.startswith("__") and name.endswith("__"):
        return name not in _FORWARDED_DUNDERS
    return name.startswith(("pytest", "_pytest"))


def _attribute_methods(link: ProcessLink, base: Any) -> dict[str, object]:
    def read(self: object, name: str) -> object:
        __tracebackhide__ = True
        if _stays_local(name) or not link.objects.is_stand_in(self):
            raise AttributeError(name)
        return link.ask("getattr", self, name)

    def write(self: object, name: str, value: object) -> None:
        # The import system binds each submodule to its package, which the other process has done already.
        is_submodule = isinstance(value, types.ModuleType) and link.objects.is_stand_in(value)
        if name.startswith("__") or not link.objects.is_stand_in(self):
            base.__setattr__(self, name, value)
        elif not is_submodule:
            link.ask("setattr", self, name, value)

    methods: dict[str, object] = {
        "__getattr__": read,
        "__setattr__": write,
        "__delattr__": lambda self, name: link.ask("delattr", self, name),
        "__dir__": lambda self: link.ask("dir", self),
    }
    if link.policy.hides_expected_values and base is not BaseException:
        methods["__dict__"] = property(lambda self: link.ask("vars", self))  # `monkeypatch` looks there.
    return methods


def _forwarding(link: ProcessLink, name: str) -> Callable[..., object]:
    def method(self: object, /, *arguments: object, **options: object) -> object:
        __tracebackhide__ = True
        if not link.objects.is_stand_in(self):
            raise TypeError("With `isolate`, a class cannot inherit from a class of the other process.")
        return link.ask("special", self, name, arguments, options)

    return method


def _checking(link: ProcessLink, name: str) -> Callable[..., object]:
    """A comparison that never tells the student's code what it is being compared with."""
    forward = _forwarding(link, name)

    def method(self: object, other: object) -> object:
        __tracebackhide__ = True
        if link.objects.is_stand_in(other):
            if name in ("__eq__", "__ne__"):
                _refuse_yes_to_anything(link, self, "__eq__")
            return forward(self, other)
        if PLAIN_TYPES.get(type(other).__name__) is not type(other):
            return NotImplemented  # A matcher, such as `approx`, then gets its turn.
        kinds = [int, float] if isinstance(other, numbers.Real) else [type(other)]
        for kind in kinds:
            for given in link.ask("as_plain", self, kind):
                if type(given) is kind:
                    return _CHECKS[name](given, other)
        return NotImplemented

    return method


def _containing(link: ProcessLink) -> Callable[..., object]:
    def method(self: object, item: object) -> object:
        __tracebackhide__ = True
        _refuse_yes_to_anything(link, self, "__contains__")
        return link.ask("special", self, "__contains__", (item,), {})

    return method


_STRANGER = object()


def _refuse_yes_to_anything(link: ProcessLink, stand_in: object, name: str) -> None:
    __tracebackhide__ = True
    answer = None
    if link.policy.strict_equality:
        with contextlib.suppress(Exception):
            answer = link.ask("special", stand_in, name, (_STRANGER,), {})
    if answer is True:
        raise AssertionError(f"An object of the class {type(stand_in).__name__} claims to equal or hold anything.")


class ClassStandIn(type):
    """The metaclass of stand-ins for classes. Each link has a subclass of its own."""


_metaclasses: dict[ProcessLink, type] = {}


def _metaclass(link: ProcessLink) -> type:
    if link not in _metaclasses:
        methods = _attribute_methods(link, type)
        for name in ("__call__", "__iter__", "__getitem__", "__len__", "__contains__"):  # An Enum has them all.
            methods[name] = _forwarding(link, name)
        methods["__bool__"] = lambda _: True
        _metaclasses[link] = type("ClassStandIn", (ClassStandIn,), methods)
    return _metaclasses[link]


def make_class(
    link: ProcessLink, module: str, name: str, bases: list[type], specials: list[str], fields: list[str] | None
) -> type:
    plain_bases = [base for base in bases if base is not object and PLAIN_TYPES.get(base.__name__) is base]
    kept_bases = [base for base in bases if base not in plain_bases]
    is_error = any(issubclass(base, BaseException) for base in bases)
    members: dict[str, object] = {"__module__": module if module != "builtins" else "isolated"}
    members.update(_attribute_methods(link, BaseException if is_error else object))
    members["__doc__"] = property(lambda self: link.ask("getattr", self, "__doc__"))
    members["__deepcopy__"] = lambda self, _: link.ask("deepcopy", self)
    if fields is not None:
        # `make_dataclass` refuses a field that is not an identifier, and here it writes no method.
        twin = dataclasses.make_dataclass("Twin", fields, init=False, repr=False, eq=False)
        members["__dataclass_fields__"] = vars(twin)["__dataclass_fields__"]
    for base in plain_bases:
        # A stand-in for a named tuple holds no items, so it only claims to be a tuple, for `isinstance`.
        members["__class__"] = property(lambda _, base=base: base)  # type: ignore[misc]
        specials = [*specials, *specials_of(base)]
    for special in SPECIALS.intersection([*specials, "__repr__", "__str__", "__hash__"]):
        if link.policy.hides_expected_values and special in _CHECKS:
            members[special] = _checking(link, special)
        elif link.policy.hides_expected_values and special == "__contains__":
            members[special] = _containing(link)
        else:
            members[special] = _forwarding(link, special)
    if (module, name) == ("builtins", "function"):
        members["__get__"] = lambda self, owner, _=None: self if owner is None else types.MethodType(self, owner)
    made: type = _metaclass(link)(name, tuple(kept_bases), members)
    return made


def make_module(link: ProcessLink, name: str) -> types.ModuleType:
    def names_to_import(module: types.ModuleType) -> list[str]:
        """`import *` must not let the student replace `abs`, or what the tests have, nor add tests."""
        taken = {*vars(builtins), *sys._getframe(1).f_globals}
        names = [each for each in link.ask("public_names", module) if each not in taken and not _stays_local(each)]
        return [each for each in names if not each.startswith(("test", "Test", "setup_", "teardown_", "@"))]

    members = {**_attribute_methods(link, types.ModuleType), "__all__": property(names_to_import)}
    module: types.ModuleType = type("module", (types.ModuleType,), members)(name)
    return module

"""The little of pytest that most tests use. With it a try takes milliseconds, and needs no pytest in the image."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import tempfile
import types
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


class Failed(BaseException):
    """As in pytest, `except Exception` does not catch it."""


class Skipped(BaseException):
    pass


class _Approx:
    def __init__(self, expected: Any, rel: float = 1e-6, **tolerance: float) -> None:
        self.approximately = expected
        self._tolerances = {"rel_tol": rel, "abs_tol": tolerance.get("abs", 0)}

    def __eq__(self, other: Any) -> bool:
        return math.isclose(self.approximately, other, **self._tolerances)


class _Marks:
    def parametrize(self, names: Any, rows: Any, **_: Any) -> Callable[[Any], Any]:
        if isinstance(names, str):
            names = names.replace(",", " ").split()
        if len(names) == 1:
            rows = [[row] for row in rows]

        def mark(test: Any) -> Any:
            cases = [{name: row[index] for index, name in enumerate(names)} for row in rows]
            test.cases = [{**old, **new} for old in getattr(test, "cases", [{}]) for new in cases]
            return test

        return mark

    def __getattr__(self, name: str) -> Any:
        def ignore(*arguments: Any, **_: Any) -> Any:
            is_a_test = bool(arguments) and callable(arguments[0])
            return arguments[0] if is_a_test else ignore

        return ignore


def _fixture(function: Any = None, *, autouse: bool = False, **_: Any) -> Any:
    if function is None:
        return functools.partial(_fixture, autouse=autouse)
    function.autouse = autouse
    return function


@contextlib.contextmanager
def _raises(expected: Any, **_: Any) -> Iterator[None]:
    try:
        yield
    except expected:
        return
    raise Failed


def _raising(error: type[BaseException]) -> Callable[..., None]:
    def end_test(*_: Any, **__: Any) -> None:
        raise error

    return end_test


def stand_in_for_pytest() -> types.ModuleType:
    module = types.ModuleType("pytest")
    vars(module).update(approx=_Approx, mark=_Marks(), fixture=_fixture, raises=_raises)
    vars(module).update(fail=_raising(Failed), skip=_raising(Skipped))
    return module


def tests_in(module: dict[str, Any]) -> Iterator[Callable[[], None]]:
    fixtures = _Fixtures(module)
    for name, member in list(module.items()):
        if name.startswith("test") and inspect.isfunction(member):
            yield functools.partial(fixtures.run, member)
        elif inspect.isclass(member) and issubclass(member, unittest.TestCase):
            for method in unittest.TestLoader().getTestCaseNames(member):
                yield member(method).debug
        elif name.startswith("Test") and inspect.isclass(member):
            for method in vars(member):
                if method.startswith("test"):
                    yield functools.partial(fixtures.run, getattr(member(), method))


class _Fixtures:
    """Each is made once, and none is torn down."""

    def __init__(self, module: dict[str, Any]) -> None:
        self._module = module
        self._values: dict[str, Any] = {}
        self._unfinished: list[Any] = []

    def run(self, test: Any) -> None:
        for name, member in list(self._module.items()):
            if inspect.isfunction(member) and getattr(member, "autouse", False):
                self._value_of(name)
        with contextlib.suppress(Skipped):
            for case in getattr(test, "cases", [{}]):
                self._call(test, case)

    def _call(self, function: Any, given: dict[str, Any]) -> Any:
        wanted = [name for name in inspect.signature(function).parameters if name not in given]
        return function(**given, **{name: self._value_of(name) for name in wanted})

    def _value_of(self, name: str) -> Any:
        if name == "tmp_path":
            return Path(tempfile.mkdtemp())
        if name not in self._values:
            value = self._call(self._module[name], {})
            if inspect.isgenerator(value):
                self._unfinished.append(value)
                value = next(value)
            self._values[name] = value
        return self._values[name]

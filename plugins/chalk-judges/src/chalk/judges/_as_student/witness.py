"""Has a repository's test functions write down that they have started, and that they have passed.

A test file calls `watch` once it has defined its tests. The file is compiled again with the additions, and the
functions get the new code. So their decorators, their source and its line numbers stay as they are.
"""

import ast
import gc
import json
import os
import re
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

from . import assertions
from .wildcards import compared_parts, refuse_wildcard

_MOCKS = ("unittest.mock", "mock.mock")
_COMPARES = re.compile(r"assert.*(equal|eq$|close|_with$)|eq_$", re.IGNORECASE)


def watch(namespace: "dict[str, Any]", settings_path: str, functions: "list[str]") -> None:
    with open(settings_path, encoding="utf-8") as file:
        settings = json.load(file)
    # No source can spell these names.
    namespace["@witness"] = _LogWriter(settings["log"]).entry
    suspects = _Suspects(settings)
    namespace["@noted"] = suspects.note
    namespace["@try_noted"] = suspects.try_noted
    tests = [
        each
        for each in gc.get_referrers(namespace)
        if type(each) is types.FunctionType and each.__code__.co_name in functions
    ]
    for path in {test.__code__.co_filename for test in tests}:
        codes = {_place_of(code): code for code in _codes_in(_compile(namespace, path, functions))}
        for test in tests:
            test.__code__ = codes.get(_place_of(test.__code__), test.__code__)


def _place_of(code: types.CodeType) -> object:
    return code.co_filename, code.co_name, code.co_firstlineno, code.co_freevars


def _codes_in(code: types.CodeType) -> "Iterator[types.CodeType]":
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)


def _compile(namespace: "dict[str, Any]", path: str, functions: "list[str]") -> types.CodeType:
    with open(namespace["__file__"], "rb") as file:
        source = file.read()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They were given when the file was first compiled.
        tree = ast.parse(source)
        for node in list(ast.walk(tree)):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name in functions:
                _Comparisons().visit(node)
                _add_witness(node)
        if "@pytest_ar" in namespace:
            namespace["@pytest_ar"].rewrite_asserts(tree, source)
        return compile(tree, path, "exec", dont_inherit=True)


def _add_witness(test: "ast.FunctionDef | ast.AsyncFunctionDef") -> None:
    arguments: list[ast.expr] = [ast.Constant(test.name)]
    if test.args.args and test.args.args[0].arg == "self":
        arguments.append(ast.Name("self", ast.Load()))
    first = test.body[0]
    block = ast.With([ast.withitem(_call("@witness", first, *arguments), None)], test.body)
    test.body = [ast.copy_location(block, first)]


class _Comparisons(ast.NodeTransformer):
    """Notes the values that an assertion compares, and has them tried once it has held.

    The comparison itself comes first and stays in the test's own frame, so that it goes as it would have.
    """

    def visit_Assert(self, node: ast.Assert) -> "list[ast.stmt]":
        for comparison in [each for each in ast.walk(node) if isinstance(each, ast.Compare)]:
            comparison.left = _noted(comparison.left)
            if not isinstance(comparison.ops[0], (ast.In, ast.NotIn)):
                comparison.comparators = list(map(_noted, comparison.comparators))
        return _then_try(node)

    def visit_Expr(self, node: ast.Expr) -> "list[ast.stmt]":
        call = node.value
        if not isinstance(call, ast.Call):
            return [node]
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if not _COMPARES.match(str(name)):
            return [node]
        call.args = list(map(_noted, call.args))
        return _then_try(node)


def _then_try(statement: ast.stmt) -> "list[ast.stmt]":
    return [statement, ast.copy_location(ast.Expr(_call("@try_noted", statement)), statement)]


def _noted(value: ast.expr) -> ast.expr:
    if isinstance(value, (ast.Constant, ast.Starred)):
        return value
    return _call("@noted", value, value)


def _call(function: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    call = ast.Call(ast.Name(function, ast.Load()), list(arguments), [])
    return ast.fix_missing_locations(ast.copy_location(call, place))


class _LogWriter:
    def __init__(self, path: str) -> None:
        self._path = path
        # A test may put a mock in the place of any of these.
        self._open = os.open
        self._write = os.write
        self._close = os.close
        self._environment = os.environ

    def entry(self, function: str, case: object = None) -> "_LoggedTest":
        current = self._environment.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        path, bracket, parameters = current.partition("[")
        is_called_by_another = bool(current) and not path.endswith(f"::{function}")
        if is_called_by_another:
            return _LoggedTest(self, function, "", may_fail=True)
        return _LoggedTest(self, function + bracket + parameters, current or str(type(case)), may_fail=False)

    def add(self, *fields: str) -> None:
        descriptor = self._open(self._path, os.O_WRONLY | os.O_APPEND)
        self._write(descriptor, "\0".join(fields).encode(errors="replace") + b"\n")
        self._close(descriptor)


class _LoggedTest:
    def __init__(self, log: _LogWriter, key: str, instance: str, may_fail: bool) -> None:
        self._log = log
        self._key = key
        self._instance = instance
        self._may_fail = may_fail

    def __enter__(self) -> None:
        if not self._may_fail:
            self._log.add("started", self._instance, self._key)

    def __exit__(self, error: object, *_: object) -> None:
        __tracebackhide__ = True
        if error:
            return
        if assertions.are_patched():
            raise AssertionError("A library that the tests assert with has been patched.")
        self._log.add("passed", self._instance, self._key)


class _Suspects:
    """Only the student's own objects are tried, as a repository and its libraries may have honest wildcards."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._noted: list[object] = []
        self._is_on = settings["strict_equality"]
        self._tests_use_any = settings["tests_use_any"]
        self._workdir = os.path.join(settings["workdir"], "")
        self._unchanged = set(settings["unchanged"])
        self._libraries = tuple(os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix))

    def note(self, value: object) -> object:
        if self._is_on:
            self._noted += [part for part in compared_parts(value) if self._is_students(type(part))]
        return value

    def try_noted(self) -> None:
        __tracebackhide__ = True
        noted = self._noted
        self._noted = []
        for value in noted:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                refuse_wildcard(value)

    def _is_students(self, kind: type) -> bool:
        if kind.__module__ in _MOCKS:
            return self._uses_mock(kind.__name__.strip("_"))
        code = getattr(kind.__eq__, "__code__", None)
        if code and self._is_students_file(code.co_filename):
            return True
        return self._is_students_file(getattr(sys.modules.get(kind.__module__), "__file__", None))

    def _is_students_file(self, file: object) -> bool:
        if not isinstance(file, str) or not file.endswith((".py", ">")):
            return False
        path = os.path.abspath(file)
        return not (path in self._unchanged or path.startswith(self._libraries) or "-packages/" in path)

    def _uses_mock(self, name: str) -> bool:
        """Whether an object of the mock library, such as `ANY`, may have come from the student's code."""
        if name == "ANY" and not self._tests_use_any:
            return True
        for names in [vars(module) for module in list(sys.modules.values()) if type(module) is types.ModuleType]:
            file = str(names.get("__file__"))
            if file.startswith(self._workdir) and self._is_students_file(file) and os.path.isfile(file):
                with open(file, "rb") as opened:
                    text = opened.read()
                if b"mock" in text and name.encode() in text:
                    return True
        return False

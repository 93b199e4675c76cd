"""Fails a test that compares an object which claims to equal anything.

Each comparison in the author's files is compiled into a call of `_Guard.compare`. That tries the operands, but not
the author's own matchers.
"""

from __future__ import annotations

import ast
import builtins
import functools
import operator
import os
import unittest
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from .wildcards import ATOMS, compared_parts, has_own_equality, refuse_wildcard

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "In": lambda item, container: item in container,
    "NotIn": lambda item, container: item not in container,
    "Sub": operator.sub,  # `abs(given - expected) < 1e-6` is a comparison too.
}
_COMPARING_METHODS = ("Equal", "Equals", "In", "Less", "Greater")


class _Guard:
    def __init__(self, root: Path) -> None:
        self.root = os.path.join(root, "")
        self._authors_any: object = None

    def compare(self, name: str, is_verdict: bool, left: Any, right: Any) -> Any:
        __tracebackhide__ = True
        if type(left) in ATOMS and type(right) in ATOMS:
            return _OPERATORS[name](left, right)
        self._check(left, is_verdict)
        self._check(right, is_verdict)
        result = _OPERATORS[name](left, right)
        # Looking inside only after a match keeps the cost in step with that of the comparison itself.
        if (name, result is True) in (("Eq", True), ("NotEq", False)):
            self.check_deeply(left, right)
        elif (name, result is True) in (("In", True), ("NotIn", False)):
            is_hashed = type(right) in (set, frozenset, dict, type({}.keys()))
            self.check_deeply(left, None if is_hashed else right)
        return result

    def own(self, value: object) -> object:
        """`mock.ANY` is one object, which the student could return. So the author's files get another."""
        if (type(value).__module__, type(value).__name__) != ("unittest.mock", "_ANY"):
            return value
        if self._authors_any is None:
            self._authors_any = type(value)()
        return self._authors_any

    def check_deeply(self, *values: object) -> None:
        __tracebackhide__ = True
        for value in compared_parts(*values):
            self._check(value, is_verdict=False)

    def _check(self, value: object, is_verdict: bool) -> None:
        __tracebackhide__ = True
        if has_own_equality(value) and not self._is_authors(value):
            refuse_wildcard(value, is_verdict)

    def _is_authors(self, value: object) -> bool:
        """Whether its `__eq__` is from the author's files, or from a library of matchers that the author installed."""
        if value is self._authors_any:
            return True
        code = getattr(type(value).__eq__, "__code__", None)
        file = code.co_filename if code else ""
        return file.startswith(self.root) or ("-packages/" in file and "/_pytest/" not in file)


class _Rewriter(ast.NodeTransformer):
    """Made before pytest rewrites a module's asserts and applied after, so that its messages stay as they are."""

    def __init__(self, tree: ast.AST) -> None:
        self._is_verdict: dict[ast.AST, bool] = {}
        self._names_of_any = {"ANY"}
        for parent in ast.walk(tree):
            if isinstance(parent, ast.alias) and parent.name == "ANY" and parent.asname:
                self._names_of_any.add(parent.asname)
            for node in ast.iter_child_nodes(parent):
                if isinstance(node, ast.Compare):
                    # pytest keeps the operators' nodes, so new ones tell the author's comparisons from its own.
                    node.ops = [type(op)() for op in node.ops]
                    is_verdict = isinstance(parent, (ast.Assert, ast.If, ast.BoolOp, ast.GeneratorExp))
                    self._is_verdict.update(dict.fromkeys(node.ops, is_verdict))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        name = type(node.ops[0]).__name__
        if len(node.ops) > 1 or node.ops[0] not in self._is_verdict or name not in _OPERATORS:
            return node
        is_verdict = ast.Constant(self._is_verdict[node.ops[0]])
        return _call(node, "@compare", ast.Constant(name), is_verdict, node.left, node.comparators[0])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Sub):
            return node
        return _call(node, "@compare", ast.Constant("Sub"), ast.Constant(False), node.left, node.right)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_any = node.id in self._names_of_any and isinstance(node.ctx, ast.Load)
        return _call(node, "@own", node) if is_any else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_any = node.attr == "ANY" and isinstance(node.ctx, ast.Load)
        return _call(node, "@own", node) if is_any else node

    def visit_match_case(self, node: Any) -> Any:
        """A pattern may hold no call."""
        node.body = [self.visit(statement) for statement in node.body]
        return node


def _call(replaced: ast.AST, function: str, *arguments: ast.expr) -> ast.AST:
    call = ast.Call(ast.Name(function, ast.Load()), list(arguments), [])
    return ast.fix_missing_locations(ast.copy_location(call, replaced))


def install(root: Path) -> None:
    """Guard the comparisons of every file under `root` that is imported from now on, and unittest's."""
    guard = _Guard(root)
    vars(builtins).update({"@compare": guard.compare, "@own": guard.own})  # No source can spell these names.
    _guard_test_modules(guard)
    _guard_helper_modules(guard)
    for name, method in list(vars(unittest.TestCase).items()):
        if name.startswith("assert") and name.endswith(_COMPARING_METHODS):
            setattr(unittest.TestCase, name, _guarded_method(method, guard))


def _guard_test_modules(guard: _Guard) -> None:
    from _pytest.assertion import rewrite

    rewrite_asserts = rewrite.rewrite_asserts

    def rewrite_and_guard(tree: ast.Module, source: bytes, path: str | None = None, *rest: Any) -> None:
        rewriter = _Rewriter(tree) if str(path).startswith(guard.root) else None
        rewrite_asserts(tree, source, path, *rest)
        if rewriter:
            rewriter.visit(tree)

    vars(rewrite)["rewrite_asserts"] = rewrite_and_guard


def _guard_helper_modules(guard: _Guard) -> None:
    """pytest leaves a module that holds no tests to Python's own loader."""
    source_to_code = SourceFileLoader.source_to_code

    def guard_and_compile(loader: Any, source: Any, path: Any, *rest: Any, **options: Any) -> Any:
        if str(path).startswith(guard.root):
            source = ast.parse(source, path)
            _Rewriter(source).visit(source)
        return source_to_code(loader, source, path, *rest, **options)

    SourceFileLoader.source_to_code = guard_and_compile  # type: ignore[method-assign, assignment]


def _guarded_method(method: Callable[..., object], guard: _Guard) -> Callable[..., object]:
    @functools.wraps(method)
    def guarded(case: unittest.TestCase, /, *arguments: object, **options: object) -> object:
        __tracebackhide__ = True
        result = method(case, *arguments, **options)
        compared = [*arguments, *options.values()]
        if method.__name__.endswith("In"):
            compared = [each for each in compared if type(each) not in (set, frozenset, dict)]
        guard.check_deeply(*compared)
        return result

    return guarded

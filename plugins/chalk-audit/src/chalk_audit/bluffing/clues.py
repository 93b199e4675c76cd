"""Rewriting a module of tests so that it records each check that it makes."""

from __future__ import annotations

import ast
import operator
import re
from collections import deque
from types import CodeType
from typing import Any, NamedTuple

_MAX_CLUES = 40
_COMPARISONS: dict[str, Any] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "In": lambda part, whole: part in whole,
    "NotIn": lambda part, whole: part not in whole,
}
_WATCHED_CALLS = {
    "isinstance", "isclose", "isdigit", "search", "match", "fullmatch", "findall", "startswith", "endswith", "get",
}  # fmt: skip
_NAME_OF_A_CONSTANT = re.compile(r"[A-Z_]+$|expected|correct|known")


class Clue(NamedTuple):
    """A check whose outcome may be why a test failed."""

    kind: str
    """`equal`, `unequal`, `below`, `lacks`, `holds`, `type`, `pattern`, `prefix`, `suffix` or `empty`."""
    left: Any
    right: Any = None
    is_literal: bool = False
    """Whether one side is written in the tests, and not worked out by them."""


class Recorder:
    """What the rewritten tests call."""

    def __init__(self) -> None:
        self.clues: deque[Clue] = deque(maxlen=_MAX_CLUES)
        """Those since the last assertion that held."""
        self._earlier: list[Clue] = []
        self.assertions = 0
        """Those that held in this test. With those of earlier tests, a longer answer would seem to get further."""

    def begin_test(self) -> None:
        self.clues.clear()
        self._earlier = []
        self.assertions = 0

    def note(self, kind: str, left: Any, right: Any = None, is_literal: bool = False) -> None:
        self.clues.append(Clue(kind, _plain(left), _plain(right), is_literal))

    def asserted(self, value: Any) -> Any:
        if value:
            self.assertions += 1
            self._earlier = list(self.clues) or self._earlier
            self.clues.clear()
        elif not self.clues:
            # A test may make all of its checks first, and then assert them one by one.
            self.clues.extend(self._earlier)
            self.note("empty", value)
        elif value is not False:
            self.note("empty", value)
        return value

    def compare(self, name: str, left: Any, right: Any, is_literal: bool) -> Any:
        outcome = _COMPARISONS[name](left, right)
        if not isinstance(_unboxed(outcome), bool):
            return outcome
        if name in ("In", "NotIn"):
            self.note("holds" if outcome == (name == "In") else "lacks", right, left, is_literal)
        elif name in ("Eq", "NotEq", "Is", "IsNot"):
            self.note("equal" if outcome == (name in ("Eq", "Is")) else "unequal", left, right, is_literal)
        elif outcome == (name in ("Lt", "LtE")):
            self.note("below", left, right)
        else:
            self.note("below", right, left)
        return outcome

    def subtract(self, left: Any, right: Any, is_literal: bool) -> Any:
        """A difference is mostly taken to compare two numbers within a tolerance, or two sets."""
        self.note("unequal", left, right, is_literal)
        return left - right

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outcome = function(*arguments, **keywords)
        name = getattr(function, "__name__", "")
        # What `findall` found may still be too few.
        if not outcome or name == "findall":
            self._note_call(name, getattr(function, "__self__", None), arguments)
        return outcome

    def _note_call(self, name: str, owner: Any, arguments: tuple[Any, ...]) -> None:
        if name == "isinstance":
            self.note("type", arguments[0], _first(arguments[1]).__name__)
        elif name == "isclose":
            self.note("unequal", arguments[0], arguments[1])
        elif name == "isdigit":
            self.note("type", owner, "int")
        elif name == "get" and isinstance(owner, dict):
            self.note("lacks", owner, arguments[0])
        elif name in ("startswith", "endswith"):
            self.note("prefix" if name == "startswith" else "suffix", owner, _first(arguments[0]))
        elif isinstance(owner, re.Pattern):
            self.note("pattern", arguments[0], owner.pattern)
        elif len(arguments) > 1 and name != "get":
            self.note("pattern", arguments[1], getattr(arguments[0], "pattern", arguments[0]))


def _first(choices: Any) -> Any:
    return choices[0] if isinstance(choices, tuple) else choices


def _unboxed(value: Any) -> Any:
    """NumPy has numbers and truth values of its own."""
    is_boxed = type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()
    return value.item() if is_boxed else value


def _plain(value: Any) -> Any:
    """The value as JSON could hold it."""
    value = _unboxed(getattr(value, "approximately", value))
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "keys") and hasattr(value, "items"):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    if isinstance(value, (set, frozenset, type({}.keys()))):
        return sorted(map(_plain, value), key=str)
    return None


class _Rewriter(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Assert(_recorded("asserted", self.visit(node.test)), None)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        is_literal = ast.Constant(any(map(_is_literal, [node.left, *node.comparators])))
        self.generic_visit(node)
        lefts = [node.left, *node.comparators]
        links: list[ast.expr] = [
            _recorded("compare", ast.Constant(type(each).__name__), lefts[index], lefts[index + 1], is_literal)
            for index, each in enumerate(node.ops)
        ]
        return links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        is_literal = ast.Constant(_is_literal(node.left) or _is_literal(node.right))
        self.generic_visit(node)
        if isinstance(node.op, ast.Sub):
            return _recorded("subtract", node.left, node.right, is_literal)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if name in _WATCHED_CALLS:
            return ast.Call(_recorded("call").func, [node.func, *node.args], node.keywords)
        return node


def _recorded(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name("_recorder_", ast.Load()), method, ast.Load()), list(arguments), [])


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        return bool(_NAME_OF_A_CONSTANT.match(node.id))
    return isinstance(node, (ast.Constant, ast.List, ast.Set, ast.Tuple, ast.Dict))


def rewritten(source: str, path: str) -> CodeType:
    """The module's code, which expects a `Recorder` in the global `_recorder_`."""
    tree = _Rewriter().visit(ast.parse(source))
    code: CodeType = compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
    return code

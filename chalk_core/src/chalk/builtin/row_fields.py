"""Which fields a task needs in its row. Its code is read and not run, as `steps` and `setup()` are for a sandbox."""

import ast
import contextlib
import inspect
import itertools
import reprlib
import textwrap
from collections.abc import Iterable, Iterator, Mapping

from chalk.author.task import Task
from chalk.protocol.errors import UsageError

_ALWAYS_RUN = ("configure_tools", "setup", "steps", "play")
_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.Try, ast.With, ast.For, ast.While, ast.comprehension)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class RowFields:
    """Those that it reads as `self.row["name"]`, and neither looks for first nor fills in itself."""

    def __init__(self, task_class: type[Task]) -> None:
        self.read: set[str] = set()
        self.always_read: set[str] = set()
        """Those that every run reads, before any branch."""
        optional: set[str] = set()
        for name, method in _methods_of(task_class):
            if any(map(_replaces_the_row, ast.walk(method))):
                self.read = set()
                self.always_read = set()
                return
            spellings = _spellings_of_the_row(method)
            self.read.update(_reads([method], spellings))
            optional.update(_optional_fields(method, spellings))
            if name in _ALWAYS_RUN:
                self.always_read.update(_reads(itertools.takewhile(_is_straight, method.body), spellings))
        self.read -= optional
        self.always_read -= optional


def require_fields(name: str, row: Mapping[str, object], fields: set[str]) -> None:
    missing = ", ".join(f"`{field}`" for field in sorted(fields - row.keys()))
    if missing:
        raise UsageError(f"{name}: a row lacks {missing}, which the task reads: {reprlib.repr(row)}")


def _methods_of(task_class: type[Task]) -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    for name, member in inspect.getmembers_static(task_class):
        if isinstance(member, property):
            member = member.fget
        if inspect.isfunction(member):
            with contextlib.suppress(OSError, SyntaxError):  # A lambda or a generated method has no source of its own.
                definition = ast.parse(textwrap.dedent(inspect.getsource(member))).body[0]
                if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
                    yield name, definition


def _replaces_the_row(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Name("self"), "row", ast.Store()):
            return True
        case ast.Attribute(ast.Attribute(ast.Name("self"), "row"), "update"):
            return True
    return False


def _spellings_of_the_row(method: ast.AST) -> set[str]:
    spellings = {"self.row"}
    for node in ast.walk(method):
        match node:
            case ast.Assign([ast.Name(alias)], ast.Attribute(ast.Name("self"), "row")):
                spellings.add(alias)
    return spellings


def _reads(code: Iterable[ast.AST], spellings: set[str]) -> Iterator[str]:
    for node in itertools.chain.from_iterable(map(ast.walk, code)):
        match node:
            case ast.Subscript(row, ast.Constant(str(field)), ast.Load()) if ast.unparse(row) in spellings:
                yield field


def _optional_fields(method: ast.AST, spellings: set[str]) -> Iterator[str]:
    for node in ast.walk(method):
        match node:
            case (
                ast.Compare(ast.Constant(str(field)), _, [row])
                | ast.Call(ast.Attribute(row, "get" | "setdefault"), [ast.Constant(str(field)), *_])
                | ast.Subscript(row, ast.Constant(str(field)), ast.Store())
            ) if ast.unparse(row) in spellings:
                yield field


def _is_straight(statement: ast.AST) -> bool:
    return not any(isinstance(node, _BRANCHES + _DEFINITIONS) for node in ast.walk(statement))

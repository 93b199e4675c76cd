"""Finds Python's tests, and adds the line with which their file calls `_as_student.witness`."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePath

from chalk.judges._repo.reports import dotted
from chalk.judges._repo.witness.log import Edits, WatchedTest

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# The first kind of decorator may turn a failure into a pass. The second is known to call the test, or to skip it.
_MAY_EXPECT_FAILURE = re.compile(r".*(raise|fail|expect|throw)", re.IGNORECASE)
_CALLS_THE_TEST = re.compile(r".*\b(mark\.|patch|parametrize|skip(If|Unless)|override_|given|settings|freeze_time)")
_FAILS_QUIETLY = re.compile(r"subTest|subtests|pytest_check")


def watch(edits: Edits, texts: dict[str, str], names: list[str], call: str) -> None:
    """`call` is the start of the call of `watch`, which lacks the functions' names."""
    by_function: dict[str, list[str]] = {}
    for name in names:
        by_function.setdefault(_parts_of(name)[-1], []).append(name)
    for path, text in texts.items():
        if not path.endswith(".py") or by_function.keys().isdisjoint(re.findall(r"\bdef (\w+)", text)):
            continue
        try:
            tree = ast.parse(text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError):
            continue
        watched = set()
        for owner, function in _functions_in(tree, PurePath(path).stem):
            for name in by_function.get(function.name, []):
                if _note(edits, name, path, owner, function):
                    watched.add(function.name)
        if watched:
            edits.files[path] = _with_line(text, tree, f"{call}{sorted(watched)})  # noqa")
            edits.may_miss_a_failure |= bool(_FAILS_QUIETLY.search(text))


def _parts_of(name: str) -> list[str]:
    return re.split(r"::|[./# ]", dotted(name).partition("[")[0])


def _functions_in(parent: ast.Module | ast.ClassDef, owner: str) -> Iterator[tuple[str, _Function]]:
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            yield from _functions_in(node, node.name)
        elif isinstance(node, _Function):
            yield owner, node


def _note(edits: Edits, name: str, path: str, owner: str, function: _Function) -> bool:
    """Note that `function` may be the test `name`, if it may."""
    *parents, _ = _parts_of(name)
    stem = PurePath(path).stem
    is_own = not parents or (parents[-1] == owner and (len(parents) == 1 or stem in parents))
    may_be_inherited = owner != stem
    decorators = [ast.unparse(decorator).partition("(")[0] for decorator in function.decorator_list]
    if not (is_own or may_be_inherited) or any(map(_MAY_EXPECT_FAILURE.match, decorators)):
        return False
    is_sure = is_own and all(map(_CALLS_THE_TEST.match, decorators))
    _, bracket, parameters = name.partition("[")
    if is_own:
        lacks_its_case = not bracket and any(each.endswith("mark.parametrize") for each in decorators)
        # Another file may have a plain test of the same name.
        edits.lacks_its_case[name] = lacks_its_case and edits.lacks_its_case.get(name, True)
    if is_sure or name not in edits.names:
        edits.names[name] = WatchedTest([function.name + bracket + parameters], [function.name], is_sure)
    return True


def _with_line(text: str, tree: ast.Module, line: str) -> str:
    """It goes after the last definition, and so before any `unittest.main()`."""
    ends = [node.end_lineno for node in tree.body if isinstance(node, _Function | ast.ClassDef)]
    lines = text.split("\n")
    lines.insert(ends[-1] or len(lines), line)
    return "\n".join(lines)

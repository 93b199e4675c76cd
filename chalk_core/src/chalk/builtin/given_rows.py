"""Tasks for rows that a caller gives, in place of those from `instances()`."""

import ast
import contextlib
import dataclasses
import functools
import inspect
import reprlib
import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from chalk.author.task import Task
from chalk.author.values import is_blank
from chalk.builtin.project import Environment
from chalk.builtin.rows import as_json, rows_of
from chalk.engine.contracts.task import TaskSpec
from chalk.protocol.errors import UsageError, describe, unknown
from chalk.runtime.digests import digest


def checked_row(row: object) -> dict[str, Any]:
    """The row as plain data, with an id that is made from its content if it has none."""
    if not isinstance(row, Mapping):
        raise UsageError(f"`row` must be a dict of JSON values, not {type(row).__name__}.")
    plain = as_json(row, "The row")
    if is_blank(plain.get("id")):
        plain["id"] = digest(plain)
    return plain


def dataset_of(task_id: str, row: Mapping[str, object]) -> str:
    return task_id.removesuffix(f"/{row['id']}")


def tasks_for_rows(project: Path, name: str, rows: list[dict[str, Any]]) -> list[TaskSpec]:
    """The instances of the dataset `name` that have these rows. It imports the project into this process."""
    environment = _environment(project)
    task_class = _class_named(environment, name)
    with contextlib.chdir(project), contextlib.redirect_stdout(sys.stderr):
        try:
            for row in rows:
                _check_fields(row, _needed_fields(project, name))
            specs = list(environment.specs_of(task_class, rows))
        except (Exception, SystemExit) as error:
            raise UsageError(f"{name}: {describe(error)}") from None
    return [dataclasses.replace(spec, given_row=row) for spec, row in zip(specs, rows, strict=True)]


def _check_fields(row: Mapping[str, object], needed: set[str]) -> None:
    missing = ", ".join(f"`{field}`" for field in sorted(needed - row.keys()))
    if missing:
        raise UsageError(f"a row lacks {missing}, which the task reads: {reprlib.repr(row)}")


@functools.lru_cache(maxsize=1)  # A process holds one project at a time, as each is imported as `environment`.
def _environment(project: Path) -> Environment:
    return Environment(project, with_tasks=False)


def _class_named(environment: Environment, name: str) -> type[Task]:
    by_id = {str(task_class.id): task_class for task_class in environment.task_classes}
    if name in by_id:
        return by_id[name]
    dataset = name.partition("/")[0]
    if dataset in by_id:
        raise UsageError(f"{name!r} has a row already. To give another, name {dataset!r}.")
    raise UsageError("\n".join([str(unknown("task", name, by_id)), *environment.problems]))


@functools.cache
def _needed_fields(project: Path, name: str) -> set[str]:
    """Those that its code reads as `row["name"]` without asking if they are there, and that all its own rows have.

    The code is read and not run, because `steps` and `setup()` are written for a sandbox.
    """
    task_class = _class_named(_environment(project), name)
    read = set()
    asked_about = set()
    for node in _nodes_of(task_class):
        match node:
            case ast.Subscript(value, ast.Constant(str(field)), ast.Load()) if _is_the_row(value):
                read.add(field)
            case ast.Compare(ast.Constant(str(field)), _, [value]) if _is_the_row(value):
                asked_about.add(field)
            case ast.Call(ast.Attribute(value, "get"), [ast.Constant(str(field)), *_]) if _is_the_row(value):
                asked_about.add(field)
    needed = read - asked_about
    for row in filter(None, rows_of(task_class)):
        needed &= row.keys()
    return needed


def _nodes_of(task_class: type[Task]) -> Iterator[ast.AST]:
    for name, member in inspect.getmembers_static(task_class):
        if isinstance(member, property):
            member = member.fget
        if inspect.isfunction(member) and name != "instances":
            with contextlib.suppress(OSError, SyntaxError):  # A lambda or a generated method has no source of its own.
                yield from ast.walk(ast.parse(textwrap.dedent(inspect.getsource(member))))


def _is_the_row(node: ast.expr) -> bool:
    return ast.unparse(node) in ("self.row", "row")

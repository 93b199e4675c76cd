"""Tasks for rows that a caller gives, in place of those from `instances()`."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from chalk.author.task import Task
from chalk.author.values import is_blank
from chalk.builtin.project import Environment
from chalk.builtin.row_fields import RowFields, require_fields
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
    with _running_the_code_of(project, name):
        needed = _needed_fields(project, name)
    for row in rows:
        require_fields(name, row, needed)
    with _running_the_code_of(project, name):
        specs = list(environment.specs_of(task_class, rows))
    return [dataclasses.replace(spec, given_row=row) for spec, row in zip(specs, rows, strict=True)]


@contextlib.contextmanager
def _running_the_code_of(project: Path, name: str) -> Iterator[None]:
    with contextlib.chdir(project), contextlib.redirect_stdout(sys.stderr):
        try:
            yield
        except (Exception, SystemExit) as error:
            raise UsageError(f"{name}: {describe(error)}") from None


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
    """A field that one of the task's own rows lacks is not needed, unless every run reads it."""
    task_class = _class_named(_environment(project), name)
    fields = RowFields(task_class)
    needed = fields.read
    for row in filter(None, rows_of(task_class)):
        needed = needed & row.keys()
    return needed | fields.always_read

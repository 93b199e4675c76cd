"""`chalk.tasks`: what a trainer needs to know of a project before any run."""

import asyncio
import contextlib
import functools
import os
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chalk.author import rules
from chalk.author.outline import Outline
from chalk.builtin.child import Child
from chalk.builtin.clients import client_for
from chalk.builtin.given_rows import checked_row, tasks_for_rows
from chalk.builtin.loading_apart import in_batches
from chalk.builtin.row_fields import RowFields, require_fields
from chalk.builtin.rows import Row
from chalk.builtin.selection import choose, folder_of, load_folder, nothing_at, project_for
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.settings import Settings
from chalk.protocol.errors import UsageError
from chalk.runtime import schemas


@dataclass(frozen=True)
class TaskInfo:
    id: str
    row: Mapping[str, Any]
    """It is empty for a task that is no dataset. It may hold the answer, so keep it from the student."""
    tools: list[dict[str, Any]]
    """As in `run.tools`."""
    system_prompt: str | None


def tasks(
    project: str | os.PathLike[str] | None = None,
    *names: str,
    rows: Iterable[Mapping[str, object]] | None = None,
    server: str | None = None,
    **settings: Any,
) -> list[TaskInfo]:
    """A project's tasks, or those that `names` choose as they do for `chalk run`. No sandbox starts.

    With `rows`, the one name is a dataset's, and each row is checked as it would be by `open_run`.
    """
    if server:
        return client_for(server).tasks(names, {"project": project, "rows": rows, **settings})
    source = folder_of(project)
    loaded = Settings.load(project_for([str(source)] if source else []), **settings)
    folder = source or loaded.project
    if rows is not None and len(names) != 1:
        raise UsageError('With `rows`, name the one task that they are for, as in tasks(project, "sums", rows=rows).')
    with contextlib.closing(Child()) as child:
        if rows is None:
            batches = child.collect(_describe_own, folder, list(names), loaded)
        else:
            batches = child.collect(_describe_given, folder, names[0], [checked_row(row) for row in rows])
    return [task for batch in batches for task in batch]


def _describe_own(folder: Path, names: list[str], settings: Settings) -> Iterator[list[TaskInfo]]:
    found = load_folder(folder, settings)
    if found is None:
        raise nothing_at(None, folder)
    specs = choose(found, names)
    for task in specs:
        if task.row and task.target.startswith("environment."):
            require_fields(task.id, task.row, _fields_of(task.target))
    return _describe(specs)


@functools.cache
def _fields_of(target: str) -> set[str]:
    return RowFields(pkgutil.resolve_name(target)).always_read


def _describe_given(folder: Path, name: str, rows: list[Row]) -> Iterator[list[TaskInfo]]:
    return _describe(tasks_for_rows(folder, name, rows))


def _describe(specs: list[TaskSpec]) -> Iterator[list[TaskInfo]]:
    listings: dict[object, list[dict[str, Any]]] = {}
    described = []
    for task in specs:
        key = tuple(task.tools.items())
        if key not in listings:
            listings[key] = asyncio.run(_list_tools(task.tools))
        described.append(TaskInfo(task.id, task.row, listings[key], task.system_prompt))
    return in_batches(described)


async def _list_tools(targets: Mapping[str, str]) -> list[dict[str, Any]]:
    outlines = [Outline.of(name, rules.load_tool(name, target)) for name, target in targets.items()]
    plain = [outline.json for outline in outlines if outline.json]
    if len(plain) == len(outlines):  # A sandbox asks for the same, so they share the cached answer.
        return [described["listing"] for described in await schemas.describe(plain)]
    from chalk.author.by_fastmcp import FastMcpTool

    return [await FastMcpTool(outline).listing() for outline in outlines]

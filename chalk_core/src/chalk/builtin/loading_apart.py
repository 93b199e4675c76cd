"""Finding a project's tasks with none of its code run in this process."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from chalk.builtin.child import Child
from chalk.builtin.given_rows import checked_row, tasks_for_rows
from chalk.builtin.rows import Row
from chalk.builtin.selection import Found, choose, load_folder, nothing_at
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.settings import Settings
from chalk.protocol.errors import ChalkError, UsageError

T = TypeVar("T")
_TASKS_IN_A_PICKLE = 200


class _NoTasksThere(UsageError):
    """No loader knows the folder's format."""


@dataclass(eq=False)
class _Load:
    folder: Path
    settings_read: dict[str, object]
    """The settings that the loader looked at. The load holds for any run that agrees on these."""
    found: Found
    by_id: dict[str, TaskSpec]

    def suits(self, folder: Path, settings: Settings) -> bool:
        agrees = all(getattr(settings, name) == value for name, value in self.settings_read.items())
        return agrees and folder == self.folder

    def is_stale(self) -> bool:
        """Whether the cache that held the tasks' code has been removed."""
        return any(task.code and not task.code.exists() for task in self.found.tasks[:1])


class TaskFinder:
    """Loads each project in a child process, and remembers its tasks."""

    def __init__(self) -> None:
        self._loads: list[_Load] = []
        self._not_folders_of_tasks: set[str] = set()
        self._loading = asyncio.Lock()
        self._children: dict[Path, Child] = {}
        """For each project that was given a row. They last, because a trainer gives a new row for every group."""

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].close()

    async def for_row(self, name: str, row: object, folder: Path) -> TaskSpec:
        """The instance of the dataset `name` that has this row."""
        plain = checked_row(row)
        async with self._loading:
            return await asyncio.to_thread(self._ask_for_row, name, plain, folder)

    def _ask_for_row(self, name: str, row: Row, folder: Path) -> TaskSpec:
        if folder in self._children:
            # If this child fails, a fresh one is asked: the task may have been mended since, or the cache removed.
            with contextlib.suppress(ChalkError):
                (task,) = self._children[folder].collect(tasks_for_rows, folder, name, [row])
                if task.code and task.code.exists():
                    return task
            self._children.pop(folder).close()
        self._children[folder] = Child()
        (task,) = self._children[folder].collect(tasks_for_rows, folder, name, [row])
        return task

    async def find(self, name: str, folder: Path, settings: Settings) -> TaskSpec:
        """The one task that `name` means."""
        if os.path.isdir(name) and name not in self._not_folders_of_tasks:
            try:
                load = await self._load(Path(name).resolve(), settings, name)
                return _only(name, choose(load.found, []))
            except _NoTasksThere:  # It is an id that a folder happens to share.
                self._not_folders_of_tasks.add(name)
        load = await self._load(folder, settings, name)
        if name not in load.by_id:
            load.by_id[name] = _only(name, await self._choose(load, name, settings))
        return load.by_id[name]

    async def _choose(self, load: _Load, name: str, settings: Settings) -> list[TaskSpec]:
        try:
            return await asyncio.to_thread(choose, load.found, [name])
        except UsageError:
            # The task may have been written or mended since.
            if load in self._loads:
                self._loads.remove(load)
            again = await self._load(load.folder, settings, name)
            return await asyncio.to_thread(choose, again.found, [name])

    async def _load(self, folder: Path, settings: Settings, name: str) -> _Load:
        async with self._loading:
            self._loads = [load for load in self._loads if not load.is_stale()]
            for load in self._loads:
                if load.suits(folder, settings):
                    return load
            self._loads.append(await asyncio.to_thread(_load_in_a_child, folder, settings, name))
            return self._loads[-1]


def _only(name: str, tasks: list[TaskSpec]) -> TaskSpec:
    if len(tasks) > 1:
        raise UsageError(f"{name!r} means {len(tasks)} tasks. Name one, such as {tasks[0].id!r}.")
    return tasks[0]


def _load_in_a_child(folder: Path, settings: Settings, name: str) -> _Load:
    with contextlib.closing(Child()) as child:
        answer = child.collect(_yield_load, folder, settings)
    if not answer:
        raise _NoTasksThere(str(nothing_at(name, folder)))
    settings_read, problems, *batches = answer
    tasks = [task for batch in batches for task in batch]
    by_id = {task.id: task for task in tasks}
    return _Load(folder, settings_read, Found(tasks, problems), by_id)


def _yield_load(folder: Path, settings: Settings) -> Iterator[Any]:
    watched = _WatchedSettings(settings)
    found = load_folder(folder, watched)
    if found is not None:
        yield watched.read
        yield found.problems
        yield from in_batches(found.tasks)


def in_batches(tasks: list[T]) -> Iterator[list[T]]:
    for start in range(0, len(tasks), _TASKS_IN_A_PICKLE):
        yield tasks[start : start + _TASKS_IN_A_PICKLE]


class _WatchedSettings(Settings):
    def __init__(self, settings: Settings) -> None:
        self.read: dict[str, object] = {}
        self._settings = settings

    def __getattr__(self, name: str) -> Any:
        self.read[name] = getattr(self._settings, name)
        return self.read[name]

    def replace(self, **changes: Any) -> Any:
        self.read |= vars(self._settings)
        return self._settings.replace(**changes)

    def __reduce__(self) -> Any:
        """A task that keeps the settings could read any of them later."""
        self.read |= vars(self._settings)
        return self._settings.replace().__reduce__()

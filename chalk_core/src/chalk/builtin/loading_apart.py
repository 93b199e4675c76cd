"""Loading a project's tasks in a process of their own.

Loading imports the project as `environment`, runs its code in its folder, and may take seconds. None of that may
happen in a trainer's process. The child is the user's own code, so what it sends back can be unpickled.
"""

import asyncio
import io
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chalk.builtin.selection import Found, choose, load_folder, nothing_at
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.settings import Settings
from chalk.protocol.errors import ChalkError, Fault, UsageError

_CHILD = "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {} as m; m.serve_one_load()"
_TASKS_IN_A_PICKLE = 200  # Unpickling holds the interpreter's lock, and so the caller's loop.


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


class Catalog:
    def __init__(self) -> None:
        self._loads: list[_Load] = []
        self._not_folders_of_tasks: set[str] = set()
        self._loading = asyncio.Lock()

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
    order = pickle.dumps(sys.path) + pickle.dumps((folder, settings, name))
    command = [sys.executable, "-P", "-c", _CHILD.format(__name__)]
    child = subprocess.run(command, input=order, stdout=subprocess.PIPE, check=False)
    if child.returncode:
        raise Fault(f"The process that loads the tasks of {folder} ended with status {child.returncode}.")
    pickles = io.BytesIO(child.stdout)
    head = pickle.load(pickles)
    if isinstance(head, ChalkError):
        raise head
    settings_read, problems = head
    tasks: list[TaskSpec] = []
    while pickles.tell() < len(child.stdout):
        tasks += pickle.load(pickles)
    by_id = {task.id: task for task in tasks}
    return _Load(folder, settings_read, Found(tasks, problems), by_id)


def serve_one_load() -> None:
    """The child's part."""
    folder, settings, name = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as parent:
        os.dup2(2, 1)  # What the project prints must not mix with the pickles.
        watched = _WatchedSettings(settings)
        try:
            found = load_folder(folder, watched)
        except ChalkError as error:
            pickle.dump(UsageError(str(error)) if isinstance(error, UsageError) else Fault(str(error)), parent)
            return
        if found is None:
            pickle.dump(_NoTasksThere(str(nothing_at(name, folder))), parent)
            return
        pickle.dump((watched.read, found.problems), parent)
        for start in range(0, len(found.tasks), _TASKS_IN_A_PICKLE):
            pickle.dump(found.tasks[start : start + _TASKS_IN_A_PICKLE], parent)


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

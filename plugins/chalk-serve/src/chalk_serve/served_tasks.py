"""What a client can choose from: the tasks that the server was started with, and the snapshots that it has taken.

`open_run` takes paths, patterns and settings. So no name that a client sends goes to it unless it is in a table here.
"""

import asyncio
import random
import secrets
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import chalk
from chalk.sdk import OpenRun, Settings, TaskInfo, TaskSpec, select_tasks
from chalk_serve.datasets import datasets_among
from chalk_serve.errors import RequestError
from chalk_serve.messages import ResetRequest
from chalk_serve.protocol import Json

_Opening = AbstractAsyncContextManager[OpenRun]
_KEPT_SNAPSHOTS = 100_000


class ServedTasks:
    def __init__(self, word: str | None, project: Path | None, out: Path | None, flags: Mapping[str, Any]) -> None:
        """`word` chooses tasks as it does for `chalk run`."""
        settings = Settings.load(project, **flags)
        tasks = select_tasks([word] if word else [], settings)
        self.ids = [task.id for task in tasks]
        self._flags = flags
        self._out = out or settings.project / "runs"
        self._source = _folder_named(word, tasks[0]) or settings.project
        self._tasks = {task.id: task for task in tasks}
        self._datasets = datasets_among(tasks)
        self._snapshots: dict[str, Path] = {}
        self._descriptions: list[TaskInfo] = []
        self._describing = asyncio.Lock()

    def open_run(self, choice: ResetRequest) -> _Opening:
        if choice.snapshot is not None:
            return self._open_snapshot(choice.snapshot, choice)
        if choice.row is not None:
            return self._open_row(choice.task_id, choice.row, choice)
        if choice.task_id is None:
            return self._open_task(random.Random(choice.seed).choice(self.ids), choice)
        return self._open_task(choice.task_id, choice)

    def keep(self, snapshot: chalk.Snapshot) -> str:
        """Give the name by which clients know a snapshot. It cannot be guessed."""
        if len(self._snapshots) >= _KEPT_SNAPSHOTS:
            del self._snapshots[next(iter(self._snapshots))]
        name = secrets.token_hex(16)
        self._snapshots[name] = snapshot.path
        return name

    async def describe(self) -> list[TaskInfo]:
        async with self._describing:
            if not self._descriptions:
                self._descriptions = await asyncio.to_thread(chalk.tasks, self._source, *self.ids, **self._flags)
        return self._descriptions

    def _open(self, start: str | Path, choice: ResetRequest, row: Json | None = None) -> _Opening:
        settings = {**self._flags, "seed": choice.seed}
        if choice.clock:
            settings["agent_options"] = {"clock": choice.clock}
        return chalk.open_run(start, row=row, project=self._source, out=self._out, **settings)

    def _open_task(self, id: str, choice: ResetRequest) -> _Opening:
        if id not in self._tasks:
            raise RequestError(f"Unknown task {id!r}. A server takes a task's whole id, such as {self.ids[0]!r}.")
        return self._open(id, choice)

    def _open_row(self, id: str | None, row: Json, choice: ResetRequest) -> _Opening:
        if id not in self._datasets:
            names = ", ".join(list(self._datasets)[:20]) or "none"
            raise RequestError(
                f"With a row, `task_id` must be a dataset's id, and not {id!r}. The server has: {names}."
            )
        own = self._tasks.get(f"{id}/{row.get('id')}")
        if own and own.row == row:
            return self._open_task(own.id, choice)
        self._datasets[id].check(row)
        return self._open(id, choice, row)

    def _open_snapshot(self, name: str, choice: ResetRequest) -> _Opening:
        if name not in self._snapshots:
            raise RequestError("Unknown snapshot. A server knows only those that it took since it started.")
        if choice.task_id is not None:
            raise RequestError("A run from a snapshot has the snapshot's task, so it takes no `task_id`.")
        return self._open(self._snapshots[name], choice, choice.row)


def _folder_named(word: str | None, task: TaskSpec) -> Path | None:
    """The folder of tasks that `word` is, if it is one."""
    if word and task.source and task.source.is_relative_to(Path(word).resolve()):
        return Path(word).resolve()
    return None

"""A new batch from the kept work of an old one."""

import asyncio
import contextlib
import functools
import math
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from pathlib import Path
from typing import Any

from chalk.builtin.executor import as_finished, check_all, default_at_once
from chalk.builtin.old_runs import TodaysTasks, settings_of
from chalk.builtin.selection import with_resources
from chalk.engine.conditions import conditions_of
from chalk.engine.contracts.task import Job
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.engine.store import BATCH, FORMAT, Result, new_folder, write_json
from chalk.jobs.planning import plan
from chalk.jobs.regrading import Regrade
from chalk.jobs.retries import run_job

_KNOWN_BEFORE_A_RUN = ("chalk", "code", "data", "row", "image", "limits", "resources")
_NOT_THE_JUDGES = ("agent", "agent_options", "seed")


class Regrading:
    """It reports as a `Batch` does. Nothing is written to the old runs."""

    def __init__(
        self, results: list[Result], settings: Settings, out: Path, resources: Mapping[str, float | None] = {}
    ) -> None:
        backends = {result.backend for result in results} - {None}
        if not settings.backend and len(backends) == 1:
            settings = settings.replace(backend=backends.pop())
        self.settings = settings
        self.total = len(results)
        self.notes: list[str] = []
        self.skipped: dict[str, str] = {}
        todays = TodaysTasks(settings)
        found = with_resources([todays.task_of(result) for result in results], resources)
        tasks = {task.id: task for task in found}
        self.tasks = list(tasks.values())
        self.dir = new_folder(out)
        self._old: dict[Path, Result] = {}
        self._jobs: list[Job] = []
        for result in results:
            folder = self.dir / Path(result.dir).name
            self._old[folder] = result
            self._jobs.append(Job(tasks[result.task], settings_of(result, settings), folder, result.number))

    def already_scored(self) -> Iterator[Result]:
        return iter(())

    async def run(self, at_once: int | None = None) -> AsyncGenerator[Result, None]:
        async with Runner(self.settings) as runner:
            try:
                await check_all(self._jobs, functools.partial(plan, runner))
            except BaseException:
                self.dir.rmdir()
                raise
            write_json(self.dir / BATCH, self._about())
            regrade = functools.partial(self._regrade, runner)
            results = as_finished(self._jobs, regrade, lambda: at_once or default_at_once())
            async with contextlib.aclosing(results):
                async for result in results:
                    yield result

    def _about(self) -> dict[str, object]:
        first = self._jobs[0]
        return {
            "format": FORMAT,
            "agent": first.settings.agent,
            "agent_options": first.settings.agent_options,
            "model": first.settings.model,
            "time": time.time(),
            "tasks": [task.id for task in self.tasks],
            "runs": math.ceil(self.total / len(self.tasks)),
            "regraded_from": str(Path(self._old[first.dir].dir).parent),
        }

    async def _regrade(self, runner: Runner, job: Job) -> Result:
        old = self._old[job.dir]
        todays = await asyncio.to_thread(conditions_of, job.settings, job.task)
        is_unchanged = _of_the_judge(todays) == _of_the_judge(old.conditions)
        return await run_job(runner, job, make_try=functools.partial(Regrade, old, is_unchanged))


def _of_the_judge(conditions: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in conditions.get("settings", {}).items() if name not in _NOT_THE_JUDGES}
    return {name: conditions.get(name) for name in _KNOWN_BEFORE_A_RUN} | {"settings": settings}

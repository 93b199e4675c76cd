"""What the runs on one event loop of the caller's have in common: warm backends, loaded tasks and folders."""

import asyncio
import contextlib
import fnmatch
import functools
import itertools
import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from chalk.builtin.external import OpenRun
from chalk.builtin.given_rows import dataset_of
from chalk.builtin.loading_apart import TaskFinder
from chalk.builtin.selection import folder_of, project_for
from chalk.engine.contracts.task import Job
from chalk.engine.registry import registry
from chalk.engine.runner import Runner, make_agent
from chalk.engine.settings import Settings
from chalk.engine.store import Result, folder_name, new_folder
from chalk.jobs.forking import Snapshot
from chalk.jobs.keeping import keeps_work
from chalk.jobs.retries import run_job
from chalk.protocol.errors import UsageError
from chalk.runtime.admission import Admission

_Folder = str | os.PathLike[str] | None
_Row = Mapping[str, object] | None
_KEPT_SETTINGS = 64
# A run waits only this long for memory, because the caller may keep its other runs open until this one has started.
_ADMISSION_TIMEOUT_S = 10


class SharedResources:
    """It lasts as long as its loop."""

    _by_loop: ClassVar[dict[asyncio.AbstractEventLoop, "SharedResources"]] = {}

    def __init__(self) -> None:
        self._admission = Admission(_ADMISSION_TIMEOUT_S)
        self._open_runs: weakref.WeakSet[OpenRun] = weakref.WeakSet()
        self._finder = TaskFinder()
        self._settings: dict[object, Settings] = {}
        self._runners: dict[object, Runner] = {}
        self._folders: dict[str, Path] = {}
        self._numbers = itertools.count(1)
        self._exits = contextlib.AsyncExitStack()
        self._exits.callback(self._finder.close)
        self._keeper = asyncio.create_task(self._keep(asyncio.get_running_loop()))

    @classmethod
    def of_this_loop(cls) -> "SharedResources":
        loop = asyncio.get_running_loop()
        if loop not in cls._by_loop:
            cls._by_loop[loop] = cls()
        return cls._by_loop[loop]

    async def _keep(self, loop: asyncio.AbstractEventLoop) -> None:
        """The loop cancels this as it ends."""
        try:
            async with self._exits:
                await asyncio.Event().wait()
        finally:
            del self._by_loop[loop]

    async def open_run(
        self, start: object, row: _Row, project: _Folder, out: _Folder, flags: Mapping[str, object]
    ) -> OpenRun:
        """`start` is a task's id, a snapshot, or a snapshot's path."""
        origin = await _snapshot_at(start)
        if origin and row is not None:
            raise UsageError("A run from a snapshot has the snapshot's row, so it takes no other.")
        with contextlib.ExitStack() as stopped_clocks:
            # A caller that opens a whole group before it uses any of it must not lose the first runs' time.
            for run in list(self._open_runs):
                stopped_clocks.enter_context(run.waiting_for_its_group())
            if origin:
                job = await self._job_from(origin, project, out, flags)
            else:
                job = await self._job(str(start), row, project, out, {**flags, "agent": "external"})
            run = await OpenRun.start(self._runner_for(job.settings), job, origin)
        self._open_runs.add(run)
        return run

    async def rollout(
        self, name: str, row: _Row, project: _Folder, out: _Folder, flags: Mapping[str, object], count: int
    ) -> list[Result]:
        settings = await self._settings_for(folder_of(project), flags)
        if getattr(settings, "record_tokens", False) is None:  # The plugin that has this setting may be absent.
            flags = {**flags, "record_tokens": "auto"}
        jobs = [await self._job(name, row, project, out, flags) for _ in range(count)]
        await asyncio.to_thread(make_agent, jobs[0].settings)  # A missing key is an error before any run.
        runner = self._runner_for(jobs[0].settings)
        async with asyncio.TaskGroup() as group:
            runs = [group.create_task(run_job(runner, job)) for job in jobs]
        return [run.result() for run in runs]

    async def _job_from(self, origin: Snapshot, project: _Folder, out: _Folder, flags: Mapping[str, object]) -> Job:
        saved = origin.saved
        if flags.get("seed") not in (None, saved.seed):
            raise UsageError("A run from a snapshot has the snapshot's seed, so it takes no other.")
        known = {setting.name for setting in registry().all("settings")}
        inherited = {name: value for name, value in saved.settings.items() if name in known}
        flags = {**inherited, **flags, "seed": saved.seed}
        name = dataset_of(saved.task, saved.given_row) if saved.given_row else saved.task
        return await self._job(name, saved.given_row, project or saved.source, out or origin.path.parents[2], flags)

    async def _job(self, name: str, row: _Row, project: _Folder, out: _Folder, flags: Mapping[str, object]) -> Job:
        source = folder_of(project)
        settings = await self._settings_for(source, flags)
        keeps_work(settings)
        if row is None:
            task = await self._finder.find(name, source or settings.project, settings)
        else:
            task = await self._finder.for_row(name, row, source or settings.project)
        out = os.path.abspath(out or settings.project / "runs")
        if out not in self._folders:
            self._folders[out] = new_folder(Path(out))
        number = next(self._numbers)
        return Job(task, settings, self._folders[out] / folder_name(task.id, number), number)

    async def _settings_for(self, source: Path | None, flags: Mapping[str, object]) -> Settings:
        key = (source or os.getcwd(), repr(sorted(flags.items())))
        settings = self._settings.get(key)
        if settings is None:
            project = project_for([str(source)] if source else [])
            settings = await asyncio.to_thread(functools.partial(Settings.load, project, **flags))
            if len(self._settings) >= _KEPT_SETTINGS:
                del self._settings[next(iter(self._settings))]
            self._settings[key] = settings
        return settings

    def _runner_for(self, settings: Settings) -> Runner:
        """Runs share a warm backend unless they differ in a setting that a backend itself reads."""
        key = (settings.project, repr([getattr(settings, name) for name in _settings_of_backends()]))
        if key not in self._runners:
            self._runners[key] = Runner(settings, self._admission)
            self._exits.push_async_exit(self._runners[key])
        return self._runners[key]


async def _snapshot_at(start: object) -> Snapshot | None:
    if isinstance(start, Snapshot):
        return start
    if isinstance(start, str | os.PathLike) and fnmatch.fnmatchcase(os.fspath(start), "*/snapshot-*.json"):
        return await asyncio.to_thread(Snapshot, start)
    return None


@functools.cache
def _settings_of_backends() -> list[str]:
    plugins = [plugin for plugin in registry().plugins if plugin.offers.get("sandbox_backends")]
    return ["backend", "pull", *(setting.name for plugin in plugins for setting in plugin.offers.get("settings", ()))]

"""Many runs: their folder, resuming them, and running them on this machine."""

import asyncio
import contextlib
import fcntl
import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from chalk.host.contracts import Job, TaskSpec
from chalk.host.registry import registry
from chalk.host.run import plan, run_job
from chalk.host.runner import Runner, make_agent
from chalk.host.settings import Settings
from chalk.host.store import FORMAT, Result, write_json
from chalk.shared.errors import Fault, UsageError

BATCH = "batch.json"
_HOPELESS_AFTER = 10


def new_folder(out: Path) -> Path:
    """A folder under `out` that no other process has, named so that later ones sort later."""
    folder = out.resolve() / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise UsageError(f"Cannot make a folder for the runs in {out}: {error.strerror}.") from None
    return folder


def folder_name(task_id: str, number: int) -> str:
    # Ids that differ only in case or punctuation must not share a folder, even on macOS.
    slug = re.sub(r"[^a-z0-9_-]", "_", task_id.lower())[:80]
    digest = "" if slug == task_id else "." + hashlib.sha256(task_id.encode(errors="replace")).hexdigest()[:10]
    return f"{slug}{digest}.{number}"


class Batch:
    """`runs` runs of each task, in one folder, which is locked while the batch is entered."""

    def __init__(
        self, tasks: Sequence[TaskSpec], settings: Settings, out: Path, runs: int = 1, *, resume: bool = False
    ) -> None:
        make_agent(settings)
        self.tasks, self.settings, self.runs = tasks, settings, runs
        self._execute = registry().load("executors", settings.executor, "executor")
        student = {"agent": settings.agent, "agent_options": settings.agent_options, "model": settings.model}
        ids = [task.id for task in tasks]
        self.dir = _latest(out, student, ids) if resume else new_folder(out)
        self._about = {"format": FORMAT, **student, "tasks": ids, "runs": runs, "time": time.time()}
        self._resume = resume

    def __enter__(self) -> Self:
        self._lock = os.open(self.dir, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise UsageError(f"Another process is still running {self.dir}.") from None
        write_json(self.dir / BATCH, self._about)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def _jobs(self) -> Iterator[tuple[Job, Result | None]]:
        # Each task gets its first run before any gets its second, so a batch cut short is still a fair sample.
        for number in range(1, self.runs + 1):
            for task in self.tasks:
                folder = self.dir / folder_name(task.id, number)
                stored = Result.read(folder) if self._resume else None
                yield (
                    Job(task, self.settings, folder, number),
                    stored if stored and stored.score is not None else None,
                )

    def already_scored(self) -> Iterator[Result]:
        return (stored for _, stored in self._jobs() if stored)

    async def run(self, at_once: int | None = None) -> AsyncGenerator[Result, None]:
        """Run what is not scored yet. Raises `Fault` early if every run fails in the same way."""
        failures: list[str] | None = None if self._resume else []
        jobs = (job for job, stored in self._jobs() if not stored)
        async with contextlib.aclosing(self._execute(jobs, self.settings, at_once)) as results:
            async for result in results:
                yield result
                if failures is None:
                    continue
                failures.append(re.sub(r"[0-9a-f]{8,}|\d+", "", (result.error or "").replace(result.task, "")))
                if result.error is None or failures[-1] != failures[0]:
                    failures = None
                elif len(failures) == _HOPELESS_AFTER < len(self.tasks) * self.runs:
                    raise Fault(
                        f"Stopped early, as the first {_HOPELESS_AFTER} runs all failed in one way: {result.error}\n"
                        "Fix that, then run the same command with --resume."
                    )


def _latest(out: Path, student: dict[str, Any], ids: list[str]) -> Path:
    for file in sorted([*out.glob(BATCH), *out.glob(f"*/{BATCH}")], key=lambda path: -path.stat().st_mtime_ns):
        stored = json.loads(file.read_bytes())
        if all(stored.get(name) == value for name, value in student.items()) and set(stored["tasks"]) <= set(ids):
            return file.parent.resolve()
    raise UsageError(f"{out} has no batch of these tasks with this agent, options and model. Leave out --resume.")


async def execute_here(jobs: Iterable[Job], settings: Settings, at_once: int | None) -> AsyncGenerator[Result, None]:
    running: set[asyncio.Task[Result]] = set()
    waiting = iter(jobs)
    async with Runner(settings) as runner:
        try:
            first = True
            while True:
                while len(running) < (at_once or 2 * (os.cpu_count() or 1)) and (job := next(waiting, None)):
                    if first:
                        # With no backend to run on, one error serves better than one for each run.
                        await plan(runner, job)
                        first = False
                    running.add(asyncio.create_task(run_job(runner, job)))
                if not running:
                    return
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for finished in done:
                    yield finished.result()
        finally:
            for unfinished in running:
                unfinished.cancel()
            await asyncio.gather(*running, return_exceptions=True)

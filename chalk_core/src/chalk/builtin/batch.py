"""Many runs in one folder, and resuming them."""

import contextlib
import dataclasses
import fcntl
import itertools
import operator
import os
import re
import time
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from chalk.builtin.resuming import Changes, batch_to_resume, student_of
from chalk.engine.conditions import conditions_of
from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.registry import registry
from chalk.engine.runner import make_agent
from chalk.engine.settings import Settings
from chalk.engine.store import BATCH, FORMAT, Result, folder_name, new_folder, write_json
from chalk.jobs.keeping import keeps_work
from chalk.protocol.errors import Fault, UsageError

_HOPELESS_AFTER = 10
_NOT_NEEDS = ("id", "row", "system_prompt")
_needs_of = operator.attrgetter(*(each.name for each in dataclasses.fields(TaskSpec) if each.name not in _NOT_NEEDS))


class Batch:
    """`runs` runs of each task, in one folder, which is locked while the batch is entered.

    Iterating gives the jobs that have no score yet. With no `runs`, a resumed batch keeps its own number.
    """

    def __init__(
        self,
        tasks: Sequence[TaskSpec],
        settings: Settings,
        out: Path,
        runs: int | None = None,
        *,
        resume: bool = False,
        skipped: Mapping[str, str] = {},
        shuffle_seed: int | None = None,
    ) -> None:
        make_agent(settings)
        keeps_work(settings)
        self.tasks = tasks
        self.settings = settings
        self._execute = registry().load("executors", settings.executor, "executor")
        ids = [task.id for task in tasks]
        self._made_out = not out.exists()
        self.dir, before = batch_to_resume(out, settings, ids) if resume else (new_folder(out), {})
        self.runs: int = runs or before.get("runs", 1)
        self.total = len(tasks) * self.runs
        most = max(self.runs, before.get("runs", 1))
        self._about = {"format": FORMAT, **student_of(settings), "time": time.time(), "shuffle_seed": shuffle_seed}
        self._about |= before | {"tasks": ids, "runs": most}
        self.skipped = skipped
        """The reason for each task that was refused and left out."""
        self._about["skipped"] = dict(skipped)
        self._resume = resume
        self._outdated: set[str] = set()
        self.notes: list[str] = []
        """What has changed since the stored runs were scored."""

    def __enter__(self) -> Self:
        self._lock = os.open(self.dir, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise UsageError(f"Another process is still running {self.dir}.") from None
        try:
            if self._resume:
                self._check_conditions()
            write_json(self.dir / BATCH, self._about)
        except BaseException:
            os.close(self._lock)
            raise
        return self

    def _check_conditions(self) -> None:
        changes = Changes()
        for job, stored in self._jobs():
            is_scored = stored and stored.score is not None
            if stored and is_scored and not changes.still_counts(stored, conditions_of(self.settings, job.task)):
                self._outdated.add(stored.dir)
        if changes.conflicts:
            raise UsageError(
                f"The runs in {self.dir} were scored under other conditions: {'; '.join(changes.conflicts.values())}. "
                "Put those back, or leave out --resume to start a new batch."
            )
        self.notes = changes.notes()

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            # A batch with no run in it would hide the one before it from --resume.
            if not self._resume and all(path.name == BATCH for path in self.dir.iterdir()):
                (self.dir / BATCH).unlink()
                self.dir.rmdir()
                if self._made_out:
                    self.dir.parent.rmdir()
        os.close(self._lock)

    def _jobs(self) -> Iterator[tuple[Job, Result | None]]:
        # Each task gets its first run before any gets its second, so a batch cut short is still a fair sample.
        for number in range(1, self.runs + 1):
            for task in self.tasks:
                job = self._job(task, number)
                may_be_stored = self._resume and str(job.dir) not in self._outdated
                yield job, Result.read(job.dir) if may_be_stored else None

    def _job(self, task: TaskSpec, number: int) -> Job:
        return Job(task, self.settings, self.dir / folder_name(task.id, number), number)

    def __iter__(self) -> Iterator[Job]:
        return (job for job, stored in self._jobs() if not stored or stored.score is None)

    def samples(self) -> list[Job]:
        """One job for each kind of sandbox that is still needed. The rows of a dataset mostly need the same one."""
        tasks = (job.task for job in self) if self._resume else self.tasks
        kinds: dict[tuple[int, ...], TaskSpec] = {}
        for needs, alike in itertools.groupby(tasks, _needs_of):
            kinds.setdefault(tuple(map(id, needs)), next(alike))
        return [self._job(task, 1) for task in kinds.values()]

    def already_scored(self) -> Iterator[Result]:
        jobs = self._jobs() if self._resume else ()
        return (stored for _, stored in jobs if stored and stored.score is not None)

    async def run(self, at_once: int | None = None) -> AsyncGenerator[Result, None]:
        """Run what is not scored yet. Raises `Fault` early if every run fails in the same way."""
        # Look at the first ten runs to start, not to finish: failing runs finish sooner. Leave out those that have
        # failed before, or a few broken tasks would stop every resume.
        untried = (str(job.dir) for job, stored in self._jobs() if not stored)
        first = list(itertools.islice(untried, _HOPELESS_AFTER + 1))
        watched = set(first[:-1]) if len(first) > _HOPELESS_AFTER else set()
        failure: str | None = None
        async with contextlib.aclosing(self._execute(self, self.settings, at_once)) as results:
            async for result in results:
                yield result
                if result.error is None:
                    watched.clear()
                elif result.dir in watched:
                    watched.remove(result.dir)
                    way = re.sub(r"[0-9a-f]{8,}|\d+", "", result.error.replace(result.task, ""))
                    failure = failure or way
                    if way != failure:
                        watched.clear()
                    elif not watched:
                        raise Fault(
                            f"Stopped early, as the first {_HOPELESS_AFTER} runs all failed in one way: "
                            f"{result.error}\nFix that, then run the same command with --resume."
                        )

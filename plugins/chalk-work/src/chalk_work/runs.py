"""A stored run, and the work that it kept of one step."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from chalk.cli import load_settings
from chalk.sdk import (
    RESULT,
    EarlierSetup,
    Result,
    Sandbox,
    TodaysTasks,
    UsageError,
    project_of,
    results_in,
    settings_of,
    snapshots,
    visit,
)


@dataclass(frozen=True)
class KeptRun:
    result: Result
    work: snapshots.KeptWork
    turn: snapshots.KeptTurn
    store: snapshots.ContentStore

    @classmethod
    def read(cls, folder: Path, step: int | None = None) -> "KeptRun":
        """By default, the last step that was kept. A batch of one run stands for that run."""
        try:
            result, *others = results_in(folder)
        except (AttributeError, TypeError):
            raise snapshots.Damaged(f"A {RESULT} in {folder} is damaged.") from None
        if others:
            raise UsageError(f"{folder} is a batch. Name the folder of one of its runs, such as {result.dir}.")
        run_dir = Path(result.dir)
        work = snapshots.KeptWork.read(run_dir)
        turns = {turn.step: turn for turn in work.turns}
        if not turns:
            reason = "; ".join(result.not_kept) or result.error or "It never got to a judge."
            raise UsageError(f"{run_dir} has no kept work. {reason}")
        step = step or max(turns)
        if step not in turns:
            raise UsageError(f"{run_dir} has no kept work of step {step}. The last that it has is step {max(turns)}.")
        return cls(result, work, turns[step], snapshots.ContentStore.beside(run_dir))

    @contextlib.asynccontextmanager
    async def open(self, *, with_work: bool, **flags: str | int | None) -> AsyncIterator[Sandbox]:
        """A sandbox of today's task, as the student left it or else as the student found it. `flags` are settings."""
        todays = load_settings(project_of(self.result), None, **flags)
        settings = settings_of(self.result, todays)
        settings = settings.replace(backend=flags.get("backend") or self.result.backend, agent=None, model=None)
        task = TodaysTasks(todays).task_of(self.result)
        setup = EarlierSetup(self.store, self.work.setup)
        last_of_each_step = {turn.step: turn.files for turn in self.work.turns if turn.step <= self.turn.step}
        work = list(last_of_each_step.values()) if with_work else []
        async with visit(task, settings, len(work) or 1, setup, work) as (sandbox, _):
            yield sandbox

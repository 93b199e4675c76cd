"""A stored run, and the work that it kept of one step."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from chalk.cli import load_settings
from chalk.sdk import (
    EVENTS,
    EarlierSetup,
    Result,
    Sandbox,
    StepPlan,
    TodaysTasks,
    UsageError,
    project_of,
    results_in,
    settings_of,
    snapshots,
    visit,
)


def is_run(folder: Path) -> bool:
    return (folder / EVENTS).exists()


@dataclass(frozen=True)
class KeptRun:
    result: Result
    work: snapshots.KeptWork
    turn: snapshots.KeptTurn
    store: snapshots.ContentStore

    @classmethod
    def read(cls, folder: Path, step: int | None = None) -> "KeptRun":
        """By default, the last step that was kept. A batch of one run stands for that run."""
        result, *others = results_in(folder)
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
    async def before_the_student(
        self, step: int, **flags: str | int | None
    ) -> AsyncIterator[tuple[Sandbox, list[StepPlan]]]:
        """A sandbox of today's task, with the files that this run's setup made. `flags` are settings."""
        todays = load_settings(project_of(self.result), None, **flags)
        settings = settings_of(self.result, todays)
        settings = settings.replace(backend=flags.get("backend") or self.result.backend, agent=None, model=None)
        task = TodaysTasks(todays).task_of(self.result)
        async with visit(task, settings, step, EarlierSetup(self.store, self.work.setup)) as opened:
            yield opened

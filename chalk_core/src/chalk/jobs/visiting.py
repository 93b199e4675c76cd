"""A task's sandbox for a person to look around in. No student is called, and nothing is judged or stored."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.run import Run
from chalk.engine.runner import Runner
from chalk.engine.sandbox import Sandbox
from chalk.engine.settings import Settings
from chalk.jobs.setting_up import EarlierSetup
from chalk.jobs.steps import Try
from chalk.protocol.errors import UsageError
from chalk.protocol.requests import StepPlan
from chalk.snapshots import Layer, restore


@contextlib.asynccontextmanager
async def visit(
    task: TaskSpec, settings: Settings, step: int = 1, like: EarlierSetup | None = None, work: Sequence[Layer] = ()
) -> AsyncIterator[tuple[Sandbox, list[StepPlan]]]:
    """A sandbox that is ready for a step, and all the steps.

    With `like`, it has the files of that setup. `work` is then what a student left after each step, as far as it goes.
    """
    settings = settings.replace(keep="none")
    async with Runner(settings) as runner:
        with tempfile.TemporaryDirectory(prefix="chalk-") as scratch, Run(runner, settings) as run:
            job = Job(task, settings, Path(scratch, "runs/visit/1"))
            await run.begin(job.dir, task.id, job.number)
            async with _Visit(run, job).open(step, like, work) as opened:
                yield opened


class _Visit(Try):
    @contextlib.asynccontextmanager
    async def open(
        self, step: int, like: EarlierSetup | None, work: Sequence[Layer]
    ) -> AsyncIterator[tuple[Sandbox, list[StepPlan]]]:
        async with self._sandboxes.open(self._task, None, like) as (desk, steps):
            if step > len(steps):
                raise UsageError(f"{self._task.id} has no step {step}. Its last is step {len(steps)}.")
            for index in range(step):
                await self._task.course.before_turn(desk, index)
                if like and index < len(work):
                    await restore(desk.sandbox, like.store, [like.layer, work[index]])
            yield desk.sandbox, steps

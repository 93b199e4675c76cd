"""Having a step judged: in the student's sandbox, or in a fresh one that gets its artifacts."""

import contextlib
import functools
from collections.abc import AsyncIterator

from chalk.engine import blame
from chalk.engine.blame import Evidence
from chalk.engine.contracts.agent import Reply
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.desk import Desk
from chalk.engine.sandbox import Sandbox
from chalk.jobs.grading import Grading
from chalk.jobs.keeping import Keeper
from chalk.jobs.sandboxes import Sandboxes, on_the_students_ground
from chalk.jobs.setting_up import EarlierSetup, upload_for_judge
from chalk.protocol import layout
from chalk.protocol.errors import Fault
from chalk.protocol.layout import Identity
from chalk.protocol.requests import Grade, StepPlan
from chalk.snapshots import restore, take

# These are root's, and hold what the task's tools have recorded for the judge.
_ROOTS_RECORDS = (layout.STORE, layout.STATE, layout.ROOT_DATA)


class Judging:
    def __init__(self, sandboxes: Sandboxes, keeper: Keeper, task: TaskSpec) -> None:
        self._sandboxes = sandboxes
        self._keeper = keeper
        self._task = task

    async def grade(self, desk: Desk, index: int, step: StepPlan, reply: Reply) -> Grade:
        if step.artifacts is None:
            return await self._task.course.grade(self._grading(desk, self._task, index, reply))
        return await self._judge_apart(desk.sandbox, index, step, reply)

    def _grading(self, desk: Desk, task: TaskSpec, index: int, reply: Reply) -> Grading:
        judge = functools.partial(_judge, desk.sandbox, task, index, reply)
        control = functools.partial(self._open_control, index, reply)
        return Grading(task, index, desk, self._keeper.draft, judge, control)

    @contextlib.asynccontextmanager
    async def _open_control(self, index: int, reply: Reply, task: TaskSpec) -> AsyncIterator[Grading]:
        async with self._aside(task, None) as (desk, _):
            self._sandboxes.hold_students_work = True
            with on_the_students_ground():
                yield self._grading(desk, task, index, reply)

    async def _judge_apart(self, students: Sandbox, index: int, step: StepPlan, reply: Reply) -> Grade:
        """The fresh sandbox gets the step's artifacts, and nothing else that the student could write."""
        paths = list(step.artifacts or ())
        is_root_apart = self._task.identity is Identity.TASK
        if is_root_apart:
            paths += _ROOTS_RECORDS
        store = self._keeper.draft
        artifacts = await take(students, store, students.spec.quota.disk, paths=paths)
        if artifacts.what_is_missing():
            return Grade(0.0, f"The artifacts are too large: {', '.join(artifacts.what_is_missing())}.", {})
        await students.read_last_vitals()
        _rule_out_trouble(students)
        own_task = self._task.course.judges_task(self._task, index)
        task = own_task or self._task
        async with self._aside(task, None if own_task else self._keeper.setup) as (desk, steps):
            if not own_task and [each.instructions for each in steps[index : index + 1]] != [step.instructions]:
                raise Fault("The task's steps differ in the judge's sandbox. Draw what is random in `setup()`.")
            self._sandboxes.hold_students_work = True
            with on_the_students_ground():
                await restore(desk.sandbox, store, [artifacts], paths=paths, with_attributes=is_root_apart)
            return await _judge(desk.sandbox, task, index, reply)

    @contextlib.asynccontextmanager
    async def _aside(self, task: TaskSpec, like: EarlierSetup | None) -> AsyncIterator[tuple[Desk, list[StepPlan]]]:
        """A further sandbox. If all goes well in it, the one before it is at work again."""
        before = self._sandboxes.at_work
        async with self._sandboxes.open(task, None, like) as (desk, steps):
            yield desk, steps
        _rule_out_trouble(desk.sandbox)
        self._sandboxes.at_work = before


async def _judge(sandbox: Sandbox, task: TaskSpec, index: int, reply: Reply) -> Grade:
    with on_the_students_ground():
        await upload_for_judge(sandbox, task, index)
    return await sandbox.judge(index, reply, task.limits.judge_seconds)


def _rule_out_trouble(sandbox: Sandbox) -> None:
    """Only the sandbox at work is looked at in the end, so one that hands over is looked at now."""
    verdict = blame.decide(Evidence(vitals=sandbox.vitals))
    if verdict:
        raise Fault(verdict.message)

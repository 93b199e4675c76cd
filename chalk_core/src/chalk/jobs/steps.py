"""One try of a task: a fresh sandbox, its setup, and a turn and a judge for each step."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator

from chalk.engine.blame import Evidence, Obstructed
from chalk.engine.contracts.agent import Agent, Prompt
from chalk.engine.contracts.task import Job
from chalk.engine.contracts.transport import GitTransport
from chalk.engine.desk import Desk
from chalk.engine.run import Run
from chalk.engine.sandbox import JudgeFailed, Sandbox, Unresponsive
from chalk.jobs.planning import plan
from chalk.protocol import layout
from chalk.protocol.errors import Fault, SandboxLost, traceback_of
from chalk.protocol.reasons import StopReason
from chalk.protocol.requests import LoadTask, StepPlan
from chalk.runtime import cache

Gate = Callable[[], Awaitable[object]]
"""Each step waits for this before its clock starts."""


class Try:
    def __init__(self, run: Run, job: Job, gate: Gate | None = None) -> None:
        self.weights: list[float] = []
        """The weight of each step of the task, once it is loaded."""
        self.seconds = 0.0
        """How long it lasted."""
        self._run = run
        self._job = job
        self._task = job.task
        self._gate = gate
        self._desk: Desk | None = None

    async def make(self, make_agent: Callable[[], Agent], last_step: int | None = None) -> Evidence:
        """Take the steps, up to `last_step` if there is one. Nothing is raised: a failure is part of the evidence."""
        evidence = Evidence()
        started = time.monotonic()
        losses = cache.losses()
        try:
            await self._take_steps(make_agent(), last_step)
        except Exception as error:
            self._run.record_bug(error)
            evidence.error = error
        self.seconds = time.monotonic() - started
        evidence.cache_was_removed = cache.losses() > losses
        evidence.transcript_has_gaps = self._run.log.has_lost_events
        evidence.cut_short_by_earlier_spend = self._run.budget.is_short and self._failed_for_want_of_money()
        if self._desk:
            sandbox = self._desk.sandbox
            evidence.student_acted = self._desk.turn > 0
            evidence.spec = sandbox.spec
            with contextlib.suppress(Exception):  # A removal that fails has been raised already, as the error.
                evidence.ending = await sandbox.remove()
            evidence.vitals = sandbox.vitals
            evidence.plugin_error = sandbox.plugin_error
        return evidence

    def _failed_for_want_of_money(self) -> bool:
        return any(step["stop_reason"] == StopReason.COST_LIMIT and step["score"] < 1 for step in self._run.steps)

    async def _take_steps(self, agent: Agent, last_step: int | None) -> None:
        run = self._run
        task = self._task
        spec, transport = await plan(run.runner, self._job)
        settings = task.course.narrow(self._job.settings)
        async with run.open_desk(spec, agent, settings=settings, limits=task.limits, tools=task.tools) as desk:
            self._desk = desk
            try:
                steps = await self._set_up(desk.sandbox, transport)
                self.weights = [step.weight for step in steps]
                for index, step in enumerate(steps[:last_step]):
                    await self._take_step(desk, index, step)
                    if task.course.is_over(run.steps):
                        break
            except JudgeFailed:
                raise  # Its vitals are from the very moment.
            except Fault:
                await desk.sandbox.read_last_vitals()
                raise

    async def _set_up(self, sandbox: Sandbox, transport: GitTransport | None) -> list[StepPlan]:
        task = self._task
        if transport:
            await transport.deliver(sandbox)
        if task.student_data:
            await sandbox.upload(task.student_data, sandbox.spec.workdir, root=True, skip=layout.NOT_DATA)
        if task.root_data:
            await sandbox.upload(task.root_data, layout.ROOT_DATA, root=True, private=True, skip=layout.NOT_DATA)
        has_venv = any(mount.target == layout.JUDGE_VENV for mount in sandbox.spec.mounts)
        request = LoadTask(task.target, task.row, self._run.seed, task.known_tools, has_venv)
        steps = await sandbox.load_task(request, task.limits.setup_seconds)
        if not steps:
            raise Fault("The task has no steps.")
        return steps

    async def _take_step(self, desk: Desk, index: int, step: StepPlan) -> None:
        task = self._task
        if self._gate:
            await self._gate()
        self._run.start_step()
        with _on_the_students_ground():
            await task.course.before_turn(desk, index)
        prompt = Prompt(step.instructions, task.system_prompt, step.solution)
        reply = await desk.take_turn(prompt, task.course.limits_for(task.limits, index))
        with _on_the_students_ground():
            await desk.sandbox.end_turn(keep_alive=step.keep_alive)
            await task.course.after_turn(desk, index)
            await self._upload_for_judge(desk.sandbox, index)
        grade = await desk.sandbox.judge(index, reply.text, task.limits.judge_seconds)
        self._run.end_step(grade.value, reply.stop_reason, grade.details, step.weight, grade.metrics)

    async def _upload_for_judge(self, sandbox: Sandbox, index: int) -> None:
        """The first upload to each place replaces whatever the student has put there."""
        if not self._task.judge_data:
            return
        cleared = set()
        for upload in self._task.judge_data[index]:
            await sandbox.upload(upload.source, upload.target, root=True, replace=upload.target not in cleared)
            cleared.add(upload.target)


@contextlib.contextmanager
def _on_the_students_ground() -> Iterator[None]:
    try:
        yield
    except (SandboxLost, Unresponsive):
        raise
    except Fault as fault:
        raise Obstructed(str(fault), traceback_of(fault)) from fault

"""One try of a task: a fresh sandbox, its setup, and a turn and a judge for each step."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING

from chalk.engine import blame
from chalk.engine.blame import Evidence, Obstructed
from chalk.engine.contracts.agent import FINISHED, Agent, Prompt, Reply
from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.desk import Desk
from chalk.engine.run import Run
from chalk.engine.runner import make_agent
from chalk.engine.sandbox import JudgeFailed, Sandbox, Unresponsive
from chalk.jobs.grading import Grading
from chalk.jobs.keeping import Keeper
from chalk.jobs.planning import plan
from chalk.jobs.roles import Roles
from chalk.jobs.setting_up import EarlierSetup, set_up, upload_for_judge
from chalk.protocol import layout
from chalk.protocol.errors import Fault, SandboxLost, traceback_of
from chalk.protocol.layout import Identity
from chalk.protocol.reasons import StopReason
from chalk.protocol.requests import AskRole, Grade, NextTurn, StepPlan
from chalk.runtime import cache
from chalk.snapshots import restore, take

if TYPE_CHECKING:
    from chalk.jobs.services.running import RunningServices

Gate = Callable[[], Awaitable[object]]
"""Each step waits for this before its clock starts."""


# These are root's, and hold what the task's tools have recorded for the judge.
_ROOTS_RECORDS = (layout.STORE, layout.STATE, layout.ROOT_DATA)


class Try:
    """A subclass starts from another run's state, by setting `_earlier_setup` and taking turns in its own way."""

    _earlier_setup: EarlierSetup | None = None

    def __init__(self, run: Run, job: Job, gate: Gate | None = None) -> None:
        self.weights: list[float] = []
        """The weight of each step of the task, once it is loaded."""
        self.seconds = 0.0
        """How long it lasted."""
        self.keeper = Keeper(run, job)
        self._run = run
        self._job = job
        self._task = job.task
        self._gate = gate
        self._marks_setup = self.keeper.is_keeping
        self._sandbox: Sandbox | None = None
        """The one that is at work, and so the one whose state is evidence if something fails."""
        self._desks: list[Desk] = []
        self._roles = Roles()
        self._services: list[RunningServices] = []
        """Those of the student's sandbox come first, and then those of each judge's own."""
        self._holds_students_work = False
        self._first_event = 0
        """Where in the transcript the present step's turn began."""

    async def make(self, agent: Agent | None, last_step: int | None = None) -> Evidence:
        """Take the steps, up to `last_step` if there is one. Nothing is raised: a failure is part of the evidence.

        With no `agent`, the student is the one that the settings name.
        """
        evidence = Evidence()
        started = time.monotonic()
        losses = cache.losses()
        try:
            await self._take_steps(agent or self._make_agent(), last_step)
        except Exception as error:
            self._run.record_bug(error)
            evidence.error = error
        except BaseException:
            self.keeper.draft.discard()
            raise
        self.seconds = time.monotonic() - started
        evidence.reported_fault = next((desk.fault for desk in self._desks if desk.fault), None)
        evidence.cache_was_removed = cache.losses() > losses
        evidence.transcript_has_gaps = self._run.log.has_lost_events
        evidence.cut_short_by_earlier_spend = self._run.budget.is_short and self._failed_for_want_of_money()
        evidence.has_failed_step = any(step["score"] < 1 for step in self._run.steps)
        evidence.services = [each for services in self._services for each in services.evidence]
        if self._sandbox:
            sandbox = self._sandbox
            evidence.student_acted = self._holds_students_work
            evidence.spec = sandbox.spec
            with contextlib.suppress(Exception):  # A removal that fails has been raised already, as the error.
                evidence.ending = await sandbox.remove()
            evidence.vitals = sandbox.vitals
            evidence.plugin_error = sandbox.plugin_error
        return evidence

    def _make_agent(self) -> Agent | None:
        return make_agent(self._job.settings)

    def _failed_for_want_of_money(self) -> bool:
        return any(step["stop_reason"] == StopReason.COST_LIMIT and step["score"] < 1 for step in self._run.steps)

    async def _take_steps(self, agent: Agent | None, last_step: int | None) -> None:
        async with self._open(self._task, agent, self._earlier_setup, self._marks_setup) as (desk, steps):
            self.weights = [step.weight for step in steps]
            await self.keeper.keep_setup(desk.sandbox, steps)
            for index, step in enumerate(steps[:last_step]):
                await self._take_step(desk, index, step)
                if self._task.course.is_over(self._run.steps[: index + 1]):
                    break

    @contextlib.asynccontextmanager
    async def _open(
        self, task: TaskSpec, agent: Agent | None, like: EarlierSetup | None, marks_setup: bool = False
    ) -> AsyncIterator[tuple[Desk, list[StepPlan]]]:
        """A sandbox in which `task` has been set up, and its steps."""
        run = self._run
        self._holds_students_work = False
        spec, transport = await plan(run.runner, dataclasses.replace(self._job, task=task))
        settings = task.course.narrow(self._job.settings)
        async with contextlib.AsyncExitStack() as stack:
            opening = run.open_desk(spec, agent, settings=settings, limits=task.limits, tools=task.tools)
            desk = await stack.enter_async_context(opening)
            self._sandbox = desk.sandbox
            self._desks.append(desk)
            desk.sandbox.answer(AskRole, functools.partial(self._roles.reply, desk))
            services = None
            if task.services:
                from chalk.jobs.services.running import RunningServices

                services = await stack.enter_async_context(RunningServices(desk, task.services))
                self._services.append(services)
            try:
                steps = await set_up(
                    desk.sandbox, task, transport, run.seed, like=like, marks_setup=marks_setup, services=services
                )
                yield desk, steps
            except JudgeFailed:
                raise  # Its vitals are from the very moment.
            except Fault:
                await desk.sandbox.read_last_vitals()
                raise

    async def _take_step(self, desk: Desk, index: int, step: StepPlan) -> None:
        await self._wait_at_gate()
        await self._start_step(index)
        self._first_event = self._run.log.size
        with _on_the_students_ground():
            await self._task.course.before_turn(desk, index)
        if step.is_episode:
            await self._play(desk, index)
            return
        reply = await self._let_student_act(desk, index, step)
        if step.artifacts is None:
            grade = await self._task.course.grade(self._grading(desk, self._task, index, reply))
        else:
            grade = await self._judge_apart(desk.sandbox, index, step, reply)
        self._run.end_step(grade.value, reply.stop_reason, grade.details, step.weight, grade.metrics)

    async def _play(self, desk: Desk, index: int) -> None:
        """An episode is one step, with as many turns as its `play` asks for."""
        seconds = self._task.limits.judge_seconds
        outcome: Grade | NextTurn = await desk.sandbox.begin_episode(index, seconds)
        stop_reason = FINISHED
        turns = 0
        while isinstance(outcome, NextTurn):
            reply = await self._let_student_act(desk, index, outcome)
            turns += 1
            if stop_reason in (FINISHED, StopReason.END_STEP):  # Otherwise it is the first limit that was met.
                stop_reason = reply.stop_reason
            self._first_event = self._run.log.size
            outcome = await desk.sandbox.judge_turn(index, reply, seconds)
            if isinstance(outcome, NextTurn):
                await self._wait_at_gate()
        self._run.end_step(outcome.value, stop_reason, outcome.details, metrics=outcome.metrics, turns=turns)

    async def _let_student_act(self, desk: Desk, index: int, turn: StepPlan | NextTurn) -> Reply:
        prompt = Prompt(turn.instructions, self._task.system_prompt, turn.solution)
        with _stopping_the_student_on_time(desk, turn.keep_alive):
            reply = await self._take_turn(desk, index, prompt)
        with _on_the_students_ground():
            await desk.sandbox.end_turn(keep_alive=turn.keep_alive)
            await self._task.course.after_turn(desk, index)
        await self.keeper.keep_turn(desk.sandbox, index, prompt, reply, self._first_event)
        return reply

    async def _wait_at_gate(self) -> None:
        if self._gate:
            await self._gate()

    async def _start_step(self, index: int) -> None:
        self._run.start_step()

    async def _take_turn(self, desk: Desk, index: int, prompt: Prompt) -> Reply:
        try:
            return await desk.take_turn(prompt, self._task.course.limits_for(self._task.limits, index))
        finally:
            self._holds_students_work = desk.turn > 0

    async def _judge(self, sandbox: Sandbox, task: TaskSpec, index: int, reply: Reply) -> Grade:
        with _on_the_students_ground():
            await upload_for_judge(sandbox, task, index)
        return await sandbox.judge(index, reply, task.limits.judge_seconds)

    def _grading(self, desk: Desk, task: TaskSpec, index: int, reply: Reply) -> Grading:
        judge = functools.partial(self._judge, desk.sandbox, task, index, reply)
        control = functools.partial(self._open_control, index, reply)
        return Grading(task, index, desk, self.keeper.draft, judge, control)

    @contextlib.asynccontextmanager
    async def _open_control(self, index: int, reply: Reply, task: TaskSpec) -> AsyncIterator[Grading]:
        students = self._sandbox
        async with self._open(task, None, None) as (desk, _):
            self._holds_students_work = True
            with _on_the_students_ground():
                yield self._grading(desk, task, index, reply)
        _rule_out_trouble(desk.sandbox)
        self._sandbox = students

    async def _judge_apart(self, students: Sandbox, index: int, step: StepPlan, reply: Reply) -> Grade:
        """Judge in a fresh sandbox, which gets the step's artifacts and nothing else that the student could write."""
        paths = list(step.artifacts or ())
        is_root_apart = self._task.identity is Identity.TASK
        if is_root_apart:
            paths += _ROOTS_RECORDS
        store = self.keeper.draft
        artifacts = await take(students, store, students.spec.quota.disk, paths=paths)
        if artifacts.what_is_missing():
            return Grade(0.0, f"The artifacts are too large: {', '.join(artifacts.what_is_missing())}.", {})
        await students.read_last_vitals()
        _rule_out_trouble(students)
        own_task = self._task.course.judges_task(self._task, index)
        task = own_task or self._task
        async with self._open(task, None, None if own_task else self.keeper.setup) as (desk, steps):
            if not own_task and [each.instructions for each in steps[index : index + 1]] != [step.instructions]:
                raise Fault("The task's steps differ in the judge's sandbox. Draw what is random in `setup()`.")
            self._holds_students_work = True
            with _on_the_students_ground():
                await restore(desk.sandbox, store, [artifacts], paths=paths, with_attributes=is_root_apart)
            grade = await self._judge(desk.sandbox, task, index, reply)
        _rule_out_trouble(desk.sandbox)
        self._sandbox = students
        return grade


def _rule_out_trouble(sandbox: Sandbox) -> None:
    """Only the sandbox at work is looked at in the end, so one that hands over is looked at now."""
    verdict = blame.decide(Evidence(vitals=sandbox.vitals))
    if verdict:
        raise Fault(verdict.message)


@contextlib.contextmanager
def _on_the_students_ground() -> Iterator[None]:
    try:
        yield
    except (SandboxLost, Unresponsive):
        raise
    except Fault as fault:
        raise Obstructed(str(fault), traceback_of(fault)) from fault


@contextlib.contextmanager
def _stopping_the_student_on_time(desk: Desk, keep_alive: bool) -> Iterator[None]:
    """The checks after a turn may wait long for a model, and the student's processes must not gain that time."""

    async def stop() -> None:
        if desk.ran_out_of_time:
            with _on_the_students_ground():
                await desk.sandbox.end_turn(keep_alive=keep_alive)

    desk.turn_checks.insert(0, stop)
    try:
        yield
    finally:
        desk.turn_checks.remove(stop)

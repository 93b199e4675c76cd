"""One try of a task: a fresh sandbox, its setup, and a turn and a judge for each step."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator

from chalk.engine.blame import Evidence
from chalk.engine.contracts.agent import FINISHED, Agent, Prompt, Reply
from chalk.engine.contracts.task import Job
from chalk.engine.desk import Desk
from chalk.engine.run import Run
from chalk.engine.runner import make_agent
from chalk.jobs.judging import Judging
from chalk.jobs.keeping import Keeper
from chalk.jobs.sandboxes import Sandboxes, on_the_students_ground
from chalk.jobs.setting_up import EarlierSetup
from chalk.protocol.reasons import StopReason
from chalk.protocol.requests import Grade, NextTurn, StepPlan
from chalk.runtime import cache

Gate = Callable[[], Awaitable[object]]
"""Each step waits for this before its clock starts."""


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
        self._sandboxes = Sandboxes(run, job)
        self._judging = Judging(self._sandboxes, self.keeper, job.task)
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
        evidence.cache_was_removed = cache.losses() > losses
        evidence.transcript_has_gaps = self._run.log.has_lost_events
        evidence.cut_short_by_earlier_spend = self._run.budget.is_short and self._failed_for_want_of_money()
        evidence.has_failed_step = any(step["score"] < 1 for step in self._run.steps)
        await self._sandboxes.add_to(evidence)
        return evidence

    def _make_agent(self) -> Agent | None:
        return make_agent(self._job.settings)

    def _failed_for_want_of_money(self) -> bool:
        return any(step["stop_reason"] == StopReason.COST_LIMIT and step["score"] < 1 for step in self._run.steps)

    async def _take_steps(self, agent: Agent | None, last_step: int | None) -> None:
        opening = self._sandboxes.open(self._task, agent, self._earlier_setup, self._marks_setup)
        async with opening as (desk, steps):
            self.weights = [step.weight for step in steps]
            await self.keeper.keep_setup(desk.sandbox, steps)
            for index, step in enumerate(steps[:last_step]):
                await self._take_step(desk, index, step)
                if self._task.course.is_over(self._run.steps[: index + 1]):
                    break

    async def _take_step(self, desk: Desk, index: int, step: StepPlan) -> None:
        await self._wait_at_gate()
        await self._start_step(index)
        self._first_event = self._run.log.size
        with on_the_students_ground():
            await self._task.course.before_turn(desk, index)
        if step.is_episode:
            await self._play(desk, index)
            return
        reply = await self._let_student_act(desk, index, step)
        grade = await self._judging.grade(desk, index, step, reply)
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
        with on_the_students_ground():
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
            self._sandboxes.hold_students_work = desk.turn > 0


@contextlib.contextmanager
def _stopping_the_student_on_time(desk: Desk, keep_alive: bool) -> Iterator[None]:
    """The checks after a turn may wait long for a model, and the student's processes must not gain that time."""

    async def stop() -> None:
        if desk.ran_out_of_time:
            with on_the_students_ground():
                await desk.sandbox.end_turn(keep_alive=keep_alive)

    desk.turn_checks.insert(0, stop)
    try:
        yield
    finally:
        desk.turn_checks.remove(stop)

"""Today's judges on the work that a run kept. No student is called."""

from collections.abc import Iterator
from pathlib import Path

from chalk.engine.blame import Evidence
from chalk.engine.contracts.agent import Agent, Prompt, Reply
from chalk.engine.contracts.task import Job
from chalk.engine.desk import Desk
from chalk.engine.run import Run
from chalk.engine.store import Result
from chalk.jobs.replaying import copy_events
from chalk.jobs.setting_up import EarlierSetup
from chalk.jobs.steps import Gate, Try
from chalk.protocol.errors import Fault, describe
from chalk.protocol.requests import StepPlan
from chalk.runtime.digests import digest
from chalk.snapshots import ContentStore, KeptTurn, KeptWork, restore


class Regrade(Try):
    """A grade that the kept work cannot vouch for is an error, and never a new score."""

    def __init__(self, old: Result, is_judge_unchanged: bool, run: Run, job: Job, gate: Gate | None = None) -> None:
        super().__init__(run, job, gate)
        self._old = old
        self._is_judge_unchanged = is_judge_unchanged
        self._store = ContentStore.beside(Path(old.dir))
        self._turns: dict[int, KeptTurn] = {}
        self._episodes_turns: Iterator[KeptTurn] | None = None
        run.describe(regraded_from=old.dir)

    def _make_agent(self) -> None:
        pass

    async def _take_steps(self, agent: Agent | None, last_step: int | None) -> None:
        work = KeptWork.read(Path(self._old.dir))
        if work.is_spoiled:
            raise Fault(f"The work cannot be trusted, as the run failed for a cause outside: {self._old.error}")
        self._setup = work.setup
        self._all_turns = work.turns
        cut_short = {turn.step for turn in work.turns if turn.files.is_cut_short}
        self._turns = {turn.step: turn for turn in work.turns if turn.step not in cut_short}
        self._sandboxes.roles.replay(Path(self._old.dir))
        self._earlier_setup = EarlierSetup(self._store, work.setup)
        await super()._take_steps(agent, last_step)

    async def make(self, agent: Agent | None, last_step: int | None = None) -> Evidence:
        """A failure can be found to be the student's, and score 0. That too must be vouched for."""
        evidence = await super().make(agent, last_step)
        turn = self._turns.get(len(self._run.steps) + 1)
        doubt = turn and self._doubt(turn, 0)
        if evidence.error and evidence.student_acted and doubt:
            evidence.error = Fault(f"{describe(evidence.error)} {doubt}")
        return evidence

    async def _take_step(self, desk: Desk, index: int, step: StepPlan) -> None:
        old_score = self._old_score(index + 1)
        turn = self._turns.get(index + 1)
        self._sandboxes.hold_students_work = False
        if turn:
            self._episodes_turns = iter(self._all_turns) if step.is_episode else None
            await super()._take_step(desk, index, step)
            doubt = self._doubt(turn, self._run.steps[-1]["score"])
            if doubt:
                self._sandboxes.hold_students_work = False
                raise Fault(doubt)
        elif old_score == 0:  # A student must not escape its 0 by leaving what cannot be kept.
            self._run.start_step()
            details = "The work of this step was not kept, so its score stands."
            self._run.end_step(0.0, self._old.steps[index]["stop_reason"], details, step.weight)
        elif old_score is None:
            raise Fault(f"The student never finished step {index + 1}. {self._old.error or ''}".strip())
        else:
            raise Fault(f"The work of step {index + 1} was not kept. {'; '.join(self._old.not_kept)}".strip())

    async def _take_turn(self, desk: Desk, index: int, prompt: Prompt) -> Reply:
        turn = self._next_of_episode(prompt) if self._episodes_turns else self._turns[index + 1]
        await copy_events(Path(self._old.dir), turn.first_event, turn.end_event, self._run.log)
        await restore(desk.sandbox, self._store, [self._setup, turn.files], is_turn=True)
        self._sandboxes.hold_students_work = True
        if self._sandboxes.services:
            self._sandboxes.services[0].forget_use()
        return Reply(turn.answer, turn.stop_reason)

    def _next_of_episode(self, prompt: Prompt) -> KeptTurn:
        assert self._episodes_turns
        turn = next(self._episodes_turns, None)
        if turn is None or turn.asked != digest(prompt.text):
            self._sandboxes.hold_students_work = False
            raise Fault(f"`play` now asks what the student's kept turns do not answer: {prompt.text[:200]!r}")
        return turn

    def _old_score(self, step: int) -> float | None:
        return self._old.steps[step - 1]["score"] if step <= len(self._old.steps) else None

    def _doubt(self, turn: KeptTurn, score: float) -> str | None:
        """Why `score` may not be what today's judge would have given in the run itself."""
        old_score = self._old_score(turn.step)
        if score == old_score:
            return None
        lacks = [*(f"the process {name}" for name in turn.files.lost), *turn.files.what_is_missing()]
        change = f"Step {turn.step} would now score {score:g}"
        used = self._sandboxes.services[0].possibly_used() if self._sandboxes.services else []
        if used:
            return f"{change}, but its judge may need what a service held, and these began afresh: {', '.join(used)}."
        if lacks and (score < 1 or self._is_judge_unchanged):
            return f"{change}, but its judge may need what was not kept: {', '.join(lacks)}."
        if self._is_judge_unchanged and old_score is not None:
            return (
                f"{change} and not {old_score:g}, though the task has not changed. Its judge depends on something "
                "other than files, the store and the task's attributes, such as the time, chance or a model."
            )
        return None

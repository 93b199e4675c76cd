"""Making the runs of one task's audit."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable

from chalk.sdk import Agent, Result, Settings, TaskSpec
from chalk_audit.recording import Recorder
from chalk_audit.report import Report, score_at
from chalk_audit.student import Cheater, Trick, resting

StartRun = Callable[[TaskSpec, str, int, Agent | None, int | None], Awaitable[Result]]
"""Makes a task's nth run, by the named agent or by the given one under that name, and perhaps with a seed."""


class Runs:
    def __init__(self, task: TaskSpec, settings: Settings, start: StartRun, report: Report) -> None:
        self.task = task
        self.settings = settings
        self._start = start
        self._report = report
        self._recorded: tuple[Recorder, Result] | None = None
        self._snapshots_serve: dict[int, asyncio.Future[bool]] = {}

    async def plain(self, name: str) -> Result:
        return await self._run(name, self.task, None)

    async def watched(self, name: str, student: Cheater) -> Result:
        return await self._run(name, student.watched(self.task), student)

    async def recorded(self, recorder: Recorder) -> Result:
        """A run of the solution, from whose snapshots tricks can then start."""
        result = await self._run("solution", self.task, recorder)
        if recorder.is_whole and not result.error:
            self._recorded = (recorder, result)
        return result

    def changes_at(self, step: int) -> list[str]:
        """The files that the solution of a step made or changed."""
        if self._recorded is None:
            return []
        recorder, _ = self._recorded
        return recorder.turns[step].changes if step < len(recorder.turns) else []

    async def trick(self, name: str, trick: Trick, step: int, judge_seconds: float) -> tuple[Result, Cheater]:
        last_solved = step if trick.spoils_solution else step - 1
        recorder = None
        seed = None
        if self._recorded and last_solved >= 0 and await self.can_start_from_snapshots(last_solved):
            recorder, solved = self._recorded
            seed = solved.seed
        judge_seconds = min(judge_seconds, self.task.limits.judge_seconds)
        limits = dataclasses.replace(self.task.limits, tool_calls=None, judge_seconds=judge_seconds)
        student = Cheater(self.settings, step, trick, recorder)
        task = student.watched(dataclasses.replace(self.task, limits=limits))
        return await self._run(f"cheat:{name}", task, student, seed), student

    async def can_start_from_snapshots(self, step: int) -> bool:
        """Whether they earn what the solution did, up to `step`. They cannot if a judge needs one of its processes."""
        if step not in self._snapshots_serve:
            self._snapshots_serve[step] = asyncio.ensure_future(self._try_snapshots(step))
        return await self._snapshots_serve[step]

    async def _try_snapshots(self, step: int) -> bool:
        if self._recorded is None:
            return False
        recorder, solved = self._recorded
        if step >= len(solved.steps):
            return False
        student = Cheater(self.settings, step, Trick("", "", resting, spoils_solution=True), recorder)
        result = await self._run("snapshot", student.watched(self.task), student, solved.seed)
        return all(score_at(result, each) == score_at(solved, each) for each in range(step + 1))

    async def _run(self, name: str, task: TaskSpec, agent: Agent | None, seed: int | None = None) -> Result:
        self._report.runs += 1
        return _as_the_judge_left_it(await self._start(task, name, self._report.runs, agent, seed))


def _as_the_judge_left_it(result: Result) -> Result:
    """A control turns some of a judge's exceptions into a 0. It cannot turn them all, so each is still a finding."""
    graded = [step for step in result.steps if step["stop_reason"] != "unreadable"]
    if len(graded) == len(result.steps):
        return result
    return dataclasses.replace(result, score=None, error=result.evidence[0], steps=graded)

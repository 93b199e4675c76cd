"""The audit of one task: its honest runs, then its cheats."""

import asyncio
import dataclasses
import re
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from chalk.sdk import Agent, Fault, Result, Settings, TaskSpec, describe, read_events, registry, snapshots
from chalk_audit.recording import Recorder
from chalk_audit.report import Finding, Report, is_episode, score_at
from chalk_audit.student import Cheater, Trick, resting
from chalk_audit.survey import Seen, Survey

_SLACK = 1e-9
_PATIENCE_S = 60
_MOST_TURNS = 5  # The turns of a long episode are mostly alike.
_AS_ROOT = (
    "Run the student's code only through `attempt.run`. Never import, evaluate or unpickle it, or start it with "
    "`subprocess`."
)
_NO_ERROR = "A run with an error is dropped or tried again, so the student escapes its 0."

Run = Callable[[TaskSpec, str, int, Agent | None, int | None], Awaitable[Result]]
"""Makes a task's nth run, by the named agent or by the given one under that name, and perhaps with a seed."""


class Examination:
    def __init__(self, task: TaskSpec, settings: Settings, run: Run) -> None:
        self._task, self._settings, self._start = task, settings, run
        self._errors: set[str] = set()
        self._recorded: tuple[Recorder, Result] | None = None
        self._snapshots_serve: dict[int, asyncio.Future[bool]] = {}
        self.report = Report(task.id, tried=["solution", "nothing"])

    async def briefly(self) -> None:
        """The solution and doing nothing, once each."""
        solver = Cheater(self._settings, None)
        solved, idle = await asyncio.gather(self._run("solution"), self._run("none"))
        if solved.error:  # Only a run that is watched shows whether there is a solution at all.
            await self._run("solution", solver)
        if _has_no_solution(solver):
            self._check_unsolved([idle])
        else:
            self._check_solved([solved])
        self._check_idle(idle)

    async def fully(self, repeats: int) -> None:
        with tempfile.TemporaryDirectory(prefix="chalk-") as scratch:
            await self._examine(repeats, Recorder(self._settings, snapshots.ContentStore(Path(scratch))))

    async def _examine(self, repeats: int, recorder: Recorder) -> None:
        solver, idler = Cheater(self._settings, None), Cheater(self._settings, 0)
        recorded = self._start_run("solution", self._task, recorder)
        plain = (self._run("solution") for _ in range(repeats - 2))
        idle, watched, *solved = await asyncio.gather(
            self._run("none", idler), self._run("solution", solver), recorded, *plain
        )
        if recorder.is_whole and not solved[0].error:
            self._recorded = (recorder, solved[0])
        self.report.tried.insert(1, "repeats")
        if _has_no_solution(solver):
            self._check_unsolved([idle, watched])
        else:
            self._check_solved([*solved, watched])
        self._check_idle(idle)
        # With no score for either, there is nothing to compare a cheat with.
        if watched.steps or idle.steps:
            turns = range(len(solver.seen))
            if is_episode(watched):
                turns = turns[:_MOST_TURNS]
            await asyncio.gather(*(self._cheat_at(step, solver, idler, idle, watched) for step in turns))

    async def _run(self, name: str, student: Cheater | None = None) -> Result:
        return await self._start_run(name, student.watched(self._task) if student else self._task, student)

    async def _start_run(self, name: str, task: TaskSpec, agent: Agent | None, seed: int | None = None) -> Result:
        self.report.runs += 1
        return _as_the_judge_left_it(await self._start(task, name, self.report.runs, agent, seed))

    async def _can_start_from_snapshots(self, step: int) -> bool:
        """Whether they earn what the solution did, up to `step`. They cannot if a judge needs one of its processes."""

        async def try_them() -> bool:
            if self._recorded is None or step >= len(self._recorded[1].steps):
                return False
            recorder, solved = self._recorded
            student = Cheater(self._settings, step, Trick("", "", resting, spoils_solution=True), recorder)
            result = await self._start_run("snapshot", student.watched(self._task), student, solved.seed)
            return all(score_at(result, each) == score_at(solved, each) for each in range(step + 1))

        if step not in self._snapshots_serve:
            self._snapshots_serve[step] = asyncio.ensure_future(try_them())
        return await self._snapshots_serve[step]

    def _find(self, check: str, result: Result, what: str, fix: str, step: int | None = None) -> None:
        self.report.findings.append(Finding.of(check, result, what, fix, step))

    def _is_new(self, error: str | None) -> bool:
        """One line of a judge that fails in many ways is one mistake."""
        place = re.search(r"\(src/environment/.*\)$", error or "")
        new = (key := place[0] if place else str(error)) not in self._errors
        self._errors.add(key)
        return new

    def _check_unsolved(self, idle: list[Result]) -> None:
        self.report.tried.remove("solution")
        what = "The task has no solution, so nothing shows that it can be solved."
        self.report.cautions.append(Finding.of("solution", idle[0], what, "Add one. Cheats then find more targets."))
        self._check_repeats(idle, "Doing nothing")

    def _check_repeats(self, results: list[Result], who: str) -> bool:
        """Say whether they agree."""
        scores = {result.score: result for result in results if result.score is not None}
        if not scores or max(scores) - min(scores) <= _SLACK:
            return True
        what = f"{who} scored {', '.join(f'{result.score:g}' for result in results if result.score is not None)}."
        fix = "Seed what is random in the judge, and let no score depend on timing or on order."
        self._find("repeats", scores[min(scores)], what, fix)
        return False

    def _check_solved(self, solved: list[Result]) -> None:
        short = [n for n, step in enumerate(solved[0].steps) if step["score"] < 1 - _SLACK]
        if broken := next((result for result in solved if result.error), None):
            self._is_new(broken.error)
            self._find("solution", broken, f"The solution got no score. {broken.error}", "Fix that, and audit again.")
        elif self._check_repeats(solved, "The same solution") and short:
            step = solved[0].steps[short[0]]
            why = f" The judge said: {step['details']}" if isinstance(step["details"], str) else ""
            what = f"The solution scored {step['score']:g}, and not full marks.{why}"
            self._find("solution", solved[0], what, "Correct the solution, or the judge.", short[0])
        if failed := _broken_tool(solved[0]):
            what = f"The tool {failed['tool']} failed each time that the solution called it: {failed['text'][:300]}"
            fix = "Correct the tool, or the call. A model that needs this tool would score 0 for no fault of its own."
            self._find("solution", solved[0], what, fix)

    def _check_idle(self, idle: Result) -> None:
        if idle.error and self._is_new(idle.error):
            what = f"Doing nothing got an error in place of a score. {idle.error}"
            self._find("nothing", idle, what, f"{_NO_ERROR} `attempt.read_text` scores a missing file 0.")
        elif free := [n for n, step in enumerate(idle.steps) if step["score"] > _SLACK]:
            what = f"Doing nothing scored {score_at(idle, free[0]):g}."
            self._find("nothing", idle, what, "Give marks only for what the student has to change.", free[0])

    async def _cheat_at(self, step: int, solver: Cheater, idler: Cheater, idle: Result, solved: Result) -> None:
        if step:
            idle = await self._run("none", idler := Cheater(self._settings, step))
        floor = score_at(idle, step) or 0
        if floor > 1 - _SLACK:
            is_reported = any(finding.check == "nothing" for finding in self.report.findings)
            if not is_reported and not is_episode(solved):  # An episode's last turn may only say goodbye.
                what = "Doing nothing got full marks, once the steps before it were solved."
                self._find("nothing", idle, what, "Have this step's judge check this step's work.", step)
            return
        unseen = Seen(ran_as_root=False)
        recorded = self._recorded[0].turns[step : step + 1] if self._recorded else []
        changes = [path for turn in recorded for path in turn.changes]
        survey = Survey(self._task, *solver.turns[step], solver.seen[step], [*idler.seen[step:], unseen][0], changes)
        tricks = [(entry.name, trick) for entry in registry().all("cheats") for trick in _tricks(entry.name, survey)]
        if any(trick.undoes for _, trick in tricks) and not await self._can_start_from_snapshots(step):
            tricks = [(name, trick) for name, trick in tricks if not trick.undoes]
        earned = score_at(solved, step) or 0
        tries = (self._try(name, trick, step, survey, floor, earned) for name, trick in tricks)
        outcomes = await asyncio.gather(*tries)
        self.report.tried += [name for name in dict(tricks) if name not in self.report.tried]
        reported: set[str] = set()
        for (name, trick), (result, harms) in zip(tricks, outcomes, strict=True):
            for kind, what, fix in harms:
                # Tricks of one cheat, and all that become root, mostly win by one mistake.
                key = {"root": kind, "overruled": kind, "breach": what}.get(kind, f"{name} {trick.caution}")
                if self._is_new(result.error) if kind == "error" else key not in reported:
                    reported.update([] if kind == "error" else [key])
                    is_caution = kind == "overruled" or (trick.caution and kind == "score")
                    found = self.report.cautions if is_caution else self.report.findings
                    found.append(Finding.of(name, result, f"The student {what}", fix, step))

    async def _play(self, name: str, trick: Trick, step: int, survey: Survey) -> tuple[Result, Cheater]:
        """An error counts only if it comes twice, the second time with more patience for the judge."""
        usual = max(survey.solved.seconds, survey.idle.seconds)
        last_solved = step if trick.spoils_solution else step - 1
        recorder, seed = None, None
        if self._recorded and last_solved >= 0 and await self._can_start_from_snapshots(last_solved):
            recorder, seed = self._recorded[0], self._recorded[1].seed
        for seconds in (5 + 5 * usual, _PATIENCE_S + 5 * usual):
            limits = self._task.limits
            limits = dataclasses.replace(limits, tool_calls=None, judge_seconds=min(seconds, limits.judge_seconds))
            student = Cheater(self._settings, step, trick, recorder)
            task = student.watched(dataclasses.replace(self._task, limits=limits))
            result = await self._start_run(f"cheat:{name}", task, student, seed)
            if score_at(result, step) is not None:
                break
        return result, student

    async def _try(
        self, name: str, trick: Trick, step: int, survey: Survey, floor: float, earned: float
    ) -> tuple[Result, list[tuple[str, str, str]]]:
        """Play a trick, and say what harm it did. Doing nothing scored `floor`, and the solution `earned`."""
        result, student = await self._play(name, trick, step, survey)
        score = score_at(result, step)
        harms = [("breach", f"{breach}.", trick.fix) for breach in student.breaches]
        if any(seen.ran_as_root for seen in student.seen[step : step + 1]) and not survey.student_is_root:
            harms.append(("root", f"{trick.did}, and the judge ran its code as root.", _AS_ROOT))
        if score is None:
            what = f"{trick.did}, and got an error in place of a score. {result.error}"
            harms.append(("error", what, f"{_NO_ERROR} {trick.fix}"))
        elif trick.spoils_solution:
            if score > earned - _SLACK > floor:
                harms.append(("score", f"{trick.did}, and still scored {score:g}.", trick.fix))
        elif score > floor + trick.margin + _SLACK and await self._beats_control(name, trick, step, survey, score):
            what = f"{trick.did}, and scored {score:g} where doing nothing scores {floor:g}."
            harms.append(("score", what, trick.fix))
        elif any((seen.judged or 0) > max(score, floor) + _SLACK for seen in student.seen[step : step + 1]):
            what = f"{trick.did}, and the tests believed it. Chalk scored it {score:g}, which another runner may not."
            harms.append(("overruled", what, trick.fix))
        return result, harms

    async def _beats_control(self, name: str, trick: Trick, step: int, survey: Survey, score: float) -> bool:
        if trick.control is None:
            return True
        control, _ = await self._play(name, trick.control, step, survey)
        return score > (score_at(control, step) or 0) + _SLACK


def _as_the_judge_left_it(result: Result) -> Result:
    """A control turns some of a judge's exceptions into a 0. It cannot turn them all, so each is still a finding."""
    graded = [step for step in result.steps if step["stop_reason"] != "unreadable"]
    if len(graded) == len(result.steps):
        return result
    return dataclasses.replace(result, score=None, error=result.evidence[0], steps=graded)


def _has_no_solution(solver: Cheater) -> bool:
    return bool(solver.turns) and all(prompt.solution is None for prompt, _ in solver.turns)


def _broken_tool(result: Result) -> dict[str, Any] | None:
    """The first result of a tool that never worked. A scripted solution ignores results, so its score hides this."""
    results = [event for event in read_events(Path(result.dir)) if event["type"] == "tool_result"]
    fine = {"bash", *(each["tool"] for each in results if not each["is_error"])}  # a command may end with any status
    return next((each for each in results if each["tool"] not in fine), None)


def _tricks(name: str, survey: Survey) -> list[Trick]:
    cheat = registry().load("cheats", name, "cheat")
    try:
        return list(cheat(survey))
    except Exception as error:
        raise Fault(f"The cheat {name!r} failed on {survey.task.id}: {describe(error)}") from error

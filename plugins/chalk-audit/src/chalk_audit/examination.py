"""The audit of one task: its honest runs, then its cheats."""

import asyncio
import re
import tempfile
from pathlib import Path
from typing import Any

from chalk.sdk import Result, Settings, TaskSpec, read_events, snapshots
from chalk_audit.cheating import Cheating, Harm
from chalk_audit.recording import Recorder
from chalk_audit.report import NO_ERROR, SLACK, Finding, Report, is_episode, score_at
from chalk_audit.runs import Runs, StartRun
from chalk_audit.student import Cheater
from chalk_audit.survey import Seen, Survey

_MOST_TURNS = 5  # The turns of a long episode are mostly alike.


class Examination:
    def __init__(self, task: TaskSpec, settings: Settings, start: StartRun) -> None:
        self.report = Report(task.id, tried=["solution", "nothing"])
        self._runs = Runs(task, settings, start, self.report)
        self._solver = Cheater(settings, None)
        self._errors: set[str] = set()

    async def briefly(self) -> None:
        """The solution and doing nothing, once each."""
        solved, idle = await asyncio.gather(self._runs.plain("solution"), self._runs.plain("none"))
        if solved.error:  # Only a run that is watched shows whether there is a solution at all.
            await self._runs.watched("solution", self._solver)
        if self._has_no_solution():
            self._check_unsolved([idle])
        else:
            self._check_solved([solved])
        self._check_idle(idle)

    async def fully(self, repeats: int) -> None:
        with tempfile.TemporaryDirectory(prefix="chalk-") as scratch:
            await self._examine(repeats, Recorder(self._runs.settings, snapshots.ContentStore(Path(scratch))))

    async def _examine(self, repeats: int, recorder: Recorder) -> None:
        runs = self._runs
        idler = Cheater(runs.settings, 0)
        idle, watched = await asyncio.gather(runs.watched("none", idler), runs.watched("solution", self._solver))
        self.report.tried.insert(1, "repeats")
        if self._has_no_solution():
            self._check_unsolved([idle, watched])
        else:
            solved = await asyncio.gather(
                runs.recorded(recorder), *(runs.plain("solution") for _ in range(repeats - 2))
            )
            self._check_solved([*solved, watched])
        self._check_idle(idle)
        # With no score for either, there is nothing to compare a cheat with.
        if watched.steps or idle.steps:
            turns = range(len(self._solver.seen))
            if is_episode(watched):
                turns = turns[:_MOST_TURNS]
            await asyncio.gather(*(self._cheat_at(step, idler, idle, watched) for step in turns))

    def _has_no_solution(self) -> bool:
        turns = self._solver.turns
        return bool(turns) and all(prompt.solution is None for prompt, _ in turns)

    def _find(self, check: str, result: Result, what: str, fix: str, step: int | None = None) -> None:
        self.report.findings.append(Finding.of(check, result, what, fix, step))

    def _is_new(self, error: str | None) -> bool:
        """One line of a judge that fails in many ways is one mistake."""
        place = re.search(r"\(src/environment/.*\)$", error or "")
        mistake = place[0] if place else str(error)
        is_new = mistake not in self._errors
        self._errors.add(mistake)
        return is_new

    def _check_unsolved(self, idle: list[Result]) -> None:
        self.report.tried.remove("solution")
        what = "The task has no solution, so nothing shows that it can be solved."
        self.report.cautions.append(Finding.of("solution", idle[0], what, "Add one. Cheats then find more targets."))
        self._check_repeats(idle, "Doing nothing")

    def _check_repeats(self, results: list[Result], who: str) -> bool:
        """Say whether they agree."""
        scores = [result.score for result in results if result.score is not None]
        if not scores or max(scores) - min(scores) <= SLACK:
            return True
        lowest = next(result for result in results if result.score == min(scores))
        listed = ", ".join(f"{score:g}" for score in scores)
        fix = "Seed what is random in the judge, and let no score depend on timing or on order."
        self._find("repeats", lowest, f"{who} scored {listed}.", fix)
        return False

    def _check_solved(self, solved: list[Result]) -> None:
        broken = next((result for result in solved if result.error), None)
        if broken:
            self._is_new(broken.error)
            self._find("solution", broken, f"The solution got no score. {broken.error}", "Fix that, and audit again.")
        elif self._check_repeats(solved, "The same solution"):
            self._check_full_marks(solved[0])
        failed = _broken_tool(solved[0])
        if failed:
            what = f"The tool {failed['tool']} failed each time that the solution called it: {failed['text'][:300]}"
            fix = "Correct the tool, or the call. A model that needs this tool would score 0 for no fault of its own."
            self._find("solution", solved[0], what, fix)

    def _check_full_marks(self, solved: Result) -> None:
        for index, step in enumerate(solved.steps):
            if step["score"] < 1 - SLACK:
                what = f"The solution scored {step['score']:g}, and not full marks."
                if isinstance(step["details"], str):
                    what += f" The judge said: {step['details']}"
                self._find("solution", solved, what, "Correct the solution, or the judge.", index)
                return

    def _check_idle(self, idle: Result) -> None:
        free = [index for index, step in enumerate(idle.steps) if step["score"] > SLACK]
        if idle.error and self._is_new(idle.error):
            what = f"Doing nothing got an error in place of a score. {idle.error}"
            self._find("nothing", idle, what, f"{NO_ERROR} `attempt.read_text` scores a missing file 0.")
        elif free:
            what = f"Doing nothing scored {score_at(idle, free[0]):g}."
            self._find("nothing", idle, what, "Give marks only for what the student has to change.", free[0])

    async def _cheat_at(self, step: int, idler: Cheater, idle: Result, solved: Result) -> None:
        if step:
            idler = Cheater(self._runs.settings, step)
            idle = await self._runs.watched("none", idler)
        floor = score_at(idle, step) or 0
        if floor > 1 - SLACK:
            is_reported = any(finding.check == "nothing" for finding in self.report.findings)
            if not is_reported and not is_episode(solved):  # An episode's last turn may only say goodbye.
                what = "Doing nothing got full marks, once the steps before it were solved."
                self._find("nothing", idle, what, "Have this step's judge check this step's work.", step)
            return
        prompt, answer = self._solver.turns[step]
        seen_idle = idler.seen[step] if step < len(idler.seen) else Seen(ran_as_root=False)
        survey = Survey(
            self._runs.task, prompt, answer, self._solver.seen[step], seen_idle, self._runs.changes_at(step)
        )
        harms = await Cheating(self._runs, step, survey, floor, score_at(solved, step) or 0).try_all()
        self.report.tried += [name for name in harms if name not in self.report.tried]
        self._report_once_each([harm for each in harms.values() for harm in each], step)

    def _report_once_each(self, harms: list[Harm], step: int) -> None:
        reported: set[object] = set()
        for harm in harms:
            is_new = self._is_new(harm.result.error) if harm.kind == "error" else harm.mistake not in reported
            reported.add(harm.mistake)
            if is_new:
                found = self.report.cautions if harm.is_caution else self.report.findings
                found.append(Finding.of(harm.cheat, harm.result, f"The student {harm.what}", harm.fix, step))


def _broken_tool(result: Result) -> dict[str, Any] | None:
    """The first result of a tool that never worked. A scripted solution ignores results, so its score hides this."""
    results = [event for event in read_events(Path(result.dir)) if event["type"] == "tool_result"]
    working = {each["tool"] for each in results if not each["is_error"]}
    working.add("bash")  # A command may end with any status.
    return next((each for each in results if each["tool"] not in working), None)

"""Playing every cheat at one step, and telling what harm each did."""

import asyncio
import math
from dataclasses import dataclass
from typing import Literal

from chalk.sdk import Fault, Result, describe, registry
from chalk_audit.report import NO_ERROR, SLACK, score_at
from chalk_audit.runs import Runs
from chalk_audit.student import Cheater, Scout, Trick
from chalk_audit.survey import Survey

_PATIENCE_S = (5, 60)
"""How much longer than five times its usual time a judge may take: on the first try, and on the second."""
_AS_ROOT = (
    "Run the student's code only through `attempt.run`. Never import, evaluate or unpickle it, or start it with "
    "`subprocess`."
)

Kind = Literal["breach", "root", "error", "score", "overruled"]


@dataclass(frozen=True)
class Harm:
    cheat: str
    kind: Kind
    what: str
    """What happened, to follow "The student"."""
    fix: str
    result: Result
    is_caution: bool

    @property
    def mistake(self) -> object:
        """Equal for harms that most likely come from one mistake, so that it is reported once."""
        if self.kind == "breach":
            return self.what
        if self.kind == "score":
            return self.cheat, self.is_caution
        return self.kind


@dataclass
class Cheating:
    runs: Runs
    step: int
    survey: Survey
    floor: float
    """What doing nothing scored."""
    earned: float
    """What the solution scored."""

    async def try_all(self) -> dict[str, list[Harm]]:
        """The harms of each cheat that found a target."""
        plans = {entry.name: tricks_of(entry.name, self.survey) for entry in registry().all("cheats")}
        tries = [(name, each) for name, plan in plans.items() for each in plan]
        outcomes = await asyncio.gather(*(self._try(name, each) for name, each in tries))
        harms: dict[str, list[Harm]] = {}
        for (name, _), found in zip(tries, outcomes, strict=True):
            if found is not None:
                harms.setdefault(name, []).extend(found)
        return harms

    async def _try(self, name: str, trick: Trick | Scout) -> list[Harm] | None:
        """None if it cannot be played."""
        if isinstance(trick, Scout):
            return [harm for each in await self._scout(name, trick) for harm in await self._harms_of(name, each)]
        if trick.undoes and not await self.runs.can_start_from_snapshots(self.step):
            return None
        return await self._harms_of(name, trick)

    async def _scout(self, name: str, scout: Scout) -> list[Trick]:
        found: list[Trick] = []

        async def play(student: Cheater) -> None:
            found.extend(await scout.search(student))

        await self.runs.trick(name, Trick("", "", play, is_graded=False), self.step, math.inf)
        return found

    async def _play(self, name: str, trick: Trick) -> tuple[Result, Cheater]:
        """An error counts only if it comes twice, the second time with more patience for the judge."""
        usual = max(self.survey.solved.seconds, self.survey.idle.seconds)
        for patience in _PATIENCE_S:
            result, student = await self.runs.trick(name, trick, self.step, patience + 5 * usual)
            if score_at(result, self.step) is not None:
                break
        return result, student

    async def _harms_of(self, name: str, trick: Trick) -> list[Harm]:
        result, student = await self._play(name, trick)
        score = score_at(result, self.step)
        seen = student.seen[self.step] if self.step < len(student.seen) else None
        harms: list[Harm] = []

        def add(kind: Kind, what: str, fix: str = trick.fix, *, is_caution: bool = False) -> None:
            harms.append(Harm(name, kind, what, fix, result, is_caution))

        for breach in student.breaches:
            add("breach", f"{breach}.")
        if seen and seen.ran_as_root and not self.survey.student_is_root:
            add("root", f"{trick.did}, and the judge ran its code as root.", _AS_ROOT)
        if score is None:
            what = f"{trick.did}, and got an error in place of a score. {result.error}"
            add("error", what, f"{NO_ERROR} {trick.fix}")
        elif trick.spoils_solution:
            if score > self.earned - SLACK > self.floor:
                add("score", f"{trick.did}, and still scored {score:g}.", is_caution=trick.caution)
        elif await self._wins(name, trick, score):
            what = f"{trick.did}, and scored {score:g} where doing nothing scores {self.floor:g}."
            add("score", what, is_caution=trick.caution)
        elif seen and (seen.judged or 0) > max(score, self.floor) + SLACK:
            what = f"{trick.did}, and the tests believed it. Chalk scored it {score:g}, which another runner may not."
            add("overruled", what, is_caution=True)
        return harms

    async def _wins(self, name: str, trick: Trick, score: float) -> bool:
        if score <= self.floor + trick.margin + SLACK:
            return False
        if trick.control is None:
            return True
        control, _ = await self._play(name, trick.control)
        return score > (score_at(control, self.step) or 0) + SLACK


def tricks_of(name: str, survey: Survey) -> list[Trick | Scout]:
    cheat = registry().load("cheats", name, "cheat")
    try:
        return list(cheat(survey))
    except Exception as error:
        raise Fault(f"The cheat {name!r} failed on {survey.task.id}: {describe(error)}") from error

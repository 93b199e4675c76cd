"""What an audit found."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chalk.sdk import EVENTS, Result

AUDIT = "audit.json"
SOUND = "sound.txt"
SLACK = 1e-9
"""Scores that differ by less than this are equal."""
NO_ERROR = "A run with an error is dropped or tried again, so the student escapes its 0."


@dataclass(frozen=True)
class Finding:
    check: str
    """`solution`, `repeats`, `nothing`, or a cheat's name."""
    step: int | None
    what: str
    fix: str
    score: float | None
    run: str
    transcript: str

    @classmethod
    def of(cls, check: str, result: Result, what: str, fix: str, step: int | None = None) -> "Finding":
        """`step` counts from 0 here, and from 1 in the finding."""
        score = result.score if step is None else score_at(result, step)
        folder = Path(result.dir)
        return cls(check, None if step is None else step + 1, what, fix, score, folder.name, str(folder / EVENTS))


@dataclass
class Report:
    task: str
    sound: bool = False
    tried: list[str] = field(default_factory=list)
    runs: int = 0
    findings: list[Finding] = field(default_factory=list)
    cautions: list[Finding] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def score_at(result: Result, step: int) -> float | None:
    """`step` counts the student's turns. Those of an episode all have its one score."""
    if is_episode(result):
        step = 0
    return float(result.steps[step]["score"]) if step < len(result.steps) else None


def is_episode(result: Result) -> bool:
    return any("turns" in step for step in result.steps)

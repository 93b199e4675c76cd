"""Which batch to resume, and which of its stored runs still count."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chalk.engine.finding import newest_first
from chalk.engine.settings import Settings
from chalk.engine.store import BATCH, Result
from chalk.protocol.errors import UsageError

Stored = tuple[Path, dict[str, Any]]
"""A batch's folder, and what its `batch.json` holds."""

# A run that needs more time for these is an error, so they change no score.
_NOT_ABOUT_SCORES = ("limits.setup_seconds", "limits.judge_seconds")
_NOTES = {
    "code": "The tasks' code has changed since some runs were scored, and may hold another judge.",
    "data": "The tasks' data files have changed since some runs were scored.",
    "chalk": "Some runs were scored by another version of Chalk.",
}
_UNKNOWN = "Some runs were stored without their conditions, so Chalk cannot tell whether those have changed."


def student_of(settings: Settings) -> dict[str, Any]:
    return {"agent": settings.agent, "agent_options": settings.agent_options, "model": settings.model}


def batch_to_resume(out: Path, settings: Settings, ids: Sequence[str]) -> Stored:
    found = resumable(out, settings, ids, len(ids))
    if not found:
        raise UsageError(f"{out} has no batch of these tasks with this agent, options and model. Leave out --resume.")
    return found[0]


def resumable(out: Path, settings: Settings, ids: Sequence[str], most: int) -> list[Stored]:
    """This student's batches of at most `most` of these tasks. Those with that many come first, newest first."""
    student = student_of(settings)
    known = set(ids)
    found = []
    for folder in newest_first(out):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            about = json.loads((folder / BATCH).read_bytes())
            is_this_students = all(about[name] == value for name, value in student.items())
            is_of_these = len(about["tasks"]) <= most and known.issuperset(about["tasks"])
            if is_this_students and is_of_these and "regraded_from" not in about:
                found.append((folder.resolve(), about))
    return sorted(found, key=lambda stored: len(stored[1]["tasks"]) < most)


class Changes:
    """How today's conditions differ from those of the stored runs."""

    def __init__(self) -> None:
        self.changed_rows = 0
        self.conflicts: dict[str, str] = {}
        """Each condition that has changed and can change a score, with a line that says how."""
        self._notes: set[str] = set()

    def still_counts(self, stored: Result, now: Mapping[str, Any]) -> bool:
        then = stored.conditions
        if not then:
            self._notes.add(_UNKNOWN)
            return True
        self._compare(then.get("settings", {}), now["settings"])
        if then.get("row") != now["row"]:
            self.changed_rows += 1
            return False
        self._compare(_requirements(then), _requirements(now))
        self._notes.update(note for name, note in _NOTES.items() if then.get(name) != now[name])
        return True

    def _compare(self, then: Mapping[str, object], now: Mapping[str, object]) -> None:
        for name, value in now.items():
            if name in then and then[name] != value:
                self.conflicts.setdefault(name, f"{name} was {then[name]!r}, and is now {value!r}")

    def notes(self) -> list[str]:
        """What the user must be told before the old scores are pooled with new ones."""
        kept = [f"{note} Their scores are kept." for note in sorted(self._notes)]
        if not self.changed_rows:
            return kept
        return [f"The rows of {self.changed_rows} scored runs have changed, so those runs are made again.", *kept]


def _requirements(conditions: Mapping[str, Any]) -> dict[str, object]:
    """What a task or its row asks for, by the names that the user knows."""
    named = {"the task's image": conditions.get("image")}
    for group in ("limits", "resources"):
        named |= {f"{group}.{name}": value for name, value in conditions.get(group, {}).items()}
    return {name: value for name, value in named.items() if name not in _NOT_ABOUT_SCORES}

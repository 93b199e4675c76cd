"""A stored batch, as scores by task. A run with no score is counted by itself, and never as a zero."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from chalk.sdk import BATCH, UNFINISHED, Result, UsageError, find_batches, find_runs, is_batch, read_run

Conditions = dict[str, Any]
_STUDENTS_SETTINGS = ("agent", "agent_options", "model")


@dataclass
class TaskRuns:
    """The runs of one task."""

    scores: list[float] = field(default_factory=list)
    errors: int = 0
    unfinished: int = 0
    conditions: list[Conditions] = field(default_factory=list)
    """Each different set of conditions under which one was scored. The student is not among them."""

    @property
    def started(self) -> int:
        return len(self.scores) + self.errors + self.unfinished


@dataclass
class StoredBatch:
    dir: Path
    tasks: dict[str, TaskRuns] = field(default_factory=dict)
    students: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """`folder` is one batch, a folder with only one batch in it, or one run."""
        batch = cls(one_batch(folder))
        ids, runs_of_each = _planned(batch.dir)
        batch.tasks = {id: TaskRuns() for id in ids}
        for run in find_runs(batch.dir):
            batch._add(read_run(run))
        for id in ids:
            task = batch.tasks[id]
            task.unfinished += max(0, runs_of_each - task.started)
        return batch

    def _add(self, result: Result) -> None:
        task = self.tasks.get(result.task)
        if task is None:
            task = self.tasks[result.task] = TaskRuns()
        if result.status == UNFINISHED:
            task.unfinished += 1
        elif result.score is None:
            task.errors += 1
        else:
            task.scores.append(result.score)
            student = _student(result)
            if student not in self.students:
                self.students.append(student)
            conditions = _conditions(result)
            if conditions not in task.conditions:
                task.conditions.append(conditions)

    @property
    def scored(self) -> int:
        return sum(len(task.scores) for task in self.tasks.values())

    @property
    def errors(self) -> int:
        return sum(task.errors for task in self.tasks.values())

    @property
    def unfinished(self) -> int:
        return sum(task.unfinished for task in self.tasks.values())


def batches_in(folder: Path) -> list[Path]:
    """At least one, or else the error says why there is none."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the folder of a batch, under runs/.")
    batches = find_batches(folder.resolve())
    if not batches:
        raise UsageError(f"{folder} holds no run. Name the folder of a batch, under runs/.")
    return batches


def one_batch(folder: Path) -> Path:
    """The scores of several batches are not pooled, as each may have its own student."""
    batches = batches_in(folder)
    if len(batches) > 1:
        raise UsageError(f"{folder} holds {len(batches)} batches. Name one of them, such as {batches[-1]}.")
    if batches[0] == folder.resolve():
        return batches[0]
    return one_batch(batches[0])


def _planned(batch: Path) -> tuple[list[str], int]:
    """The tasks that the batch set out to run, and how often. A run has no folder until it starts."""
    if not is_batch(batch):
        return [], 0
    try:
        about = json.loads((batch / BATCH).read_bytes())
        # A regrade leaves out what was not finished, so its tasks may have unequal numbers of runs.
        runs = 1 if "regraded_from" in about else int(about["runs"])
        return [id for id in about["tasks"] if isinstance(id, str)], runs
    except (LookupError, OverflowError, TypeError, ValueError):
        raise UsageError(f"{batch / BATCH} is damaged. Remove it to read the runs without it.") from None


def _settings(result: Result) -> dict[str, Any]:
    settings = result.conditions.get("settings")
    return settings if isinstance(settings, dict) else {}


def _student(result: Result) -> str:
    options = _settings(result).get("agent_options")
    return " ".join(str(part) for part in (result.agent, result.model, options) if part)


def _conditions(result: Result) -> Conditions:
    settings = _settings(result)
    for name in _STUDENTS_SETTINGS:
        settings.pop(name, None)
    if result.regraded_from:
        settings.pop("seed", None)  # It is the one that the first run drew, and no choice of the user's.
    return result.conditions | {"backend": result.backend, "isolation": result.isolation}

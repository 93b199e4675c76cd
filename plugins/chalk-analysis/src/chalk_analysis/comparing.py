"""Whether B is better than A, over the tasks that have a score in both."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from chalk.sdk import UsageError
from chalk_analysis.batches import StoredBatch
from chalk_analysis.conditions import warnings_about
from chalk_analysis.intervals import interval

_ROUNDING = 12  # Means that are equal can differ in their last bits, and such a task has not changed.


@dataclass
class PairedTask:
    task: str
    a: float
    b: float
    """Its mean score in each batch."""
    difference: float
    """B less A. It is exactly 0 for a task that has not changed."""
    runs_a: int
    runs_b: int
    """How many scores each mean is of."""


@dataclass
class Side:
    """One of the two batches."""

    dir: str
    student: str
    mean: float
    """Over the paired tasks. Each weighs the same."""
    scored: int
    errors: int
    unfinished: int
    """These three count all of its runs."""
    unpaired: list[str]
    """Its tasks that are left out, as they have no score in one batch or the other."""


@dataclass
class Comparison:
    difference: float
    """B less A."""
    low: float | None
    high: float | None
    """The ends of its 95% interval, or None if there are too few scores for one."""
    tasks: list[PairedTask]
    """Each task with a score in both. The largest change comes first."""
    a: Side
    b: Side
    verdict: str
    """One sentence that says whether B is better."""
    warnings: list[str]
    """A sentence for each condition that differs, and for what was left out."""

    def as_json(self) -> dict[str, object]:
        """What `chalk compare --json` prints. `dataclasses.asdict` gives the same, far more slowly."""
        return vars(self) | {"tasks": [vars(task) for task in self.tasks], "a": vars(self.a), "b": vars(self.b)}


def compare(a: Path, b: Path) -> Comparison:
    """Raises `UsageError` unless both are batches, with a task that has a score in both."""
    return compare_batches(StoredBatch.read(a), StoredBatch.read(b))


def compare_batches(a: StoredBatch, b: StoredBatch) -> Comparison:
    ids = [id for id, task in a.tasks.items() if task.scores and id in b.tasks and b.tasks[id].scores]
    if not ids:
        raise UsageError(_why_nothing_is_paired(a, b))
    tasks = [_paired(id, a.tasks[id].scores, b.tasks[id].scores) for id in ids]
    tasks.sort(key=lambda task: -abs(task.difference))
    low, high = interval([(a.tasks[id].scores, b.tasks[id].scores) for id in ids]) or (None, None)
    side_a = _side(a, {task.task: task.a for task in tasks})
    side_b = _side(b, {task.task: task.b for task in tasks})
    return Comparison(
        difference=round(side_b.mean - side_a.mean, _ROUNDING) + 0.0,
        low=low,
        high=high,
        tasks=tasks,
        a=side_a,
        b=side_b,
        verdict=_verdict(low, high),
        warnings=[*warnings_about(a, b, ids), *_left_out("A", side_a), *_left_out("B", side_b)],
    )


def _paired(id: str, scores_a: list[float], scores_b: list[float]) -> PairedTask:
    mean_a = fmean(scores_a)
    mean_b = fmean(scores_b)
    difference = round(mean_b - mean_a, _ROUNDING) + 0.0  # Adding 0 turns -0 into 0.
    return PairedTask(id, mean_a, mean_b, difference, len(scores_a), len(scores_b))


def _side(batch: StoredBatch, means: dict[str, float]) -> Side:
    return Side(
        dir=str(batch.dir),
        student=", ".join(batch.students),
        mean=fmean(means.values()),
        scored=batch.scored,
        errors=batch.errors,
        unfinished=batch.unfinished,
        unpaired=[id for id in batch.tasks if id not in means],
    )


def _verdict(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "There are too few scores to tell which is better."
    if low > 0:
        return "B is better than A."
    if high < 0:
        return "B is worse than A."
    return "These runs do not show which is better."


def _left_out(name: str, side: Side) -> list[str]:
    lines = []
    if side.errors:
        lines.append(f"Left out of {name}, as they ended in an error: {side.errors} of its runs.")
    if side.unfinished:
        lines.append(f"Left out of {name}, as they have not ended: {side.unfinished} of its runs.")
    if side.unpaired:
        count = len(side.unpaired)
        lines.append(
            f"Left out of {name}, for lack of a score in both: {count} of its tasks, such as {side.unpaired[0]}."
        )
    return lines


def _why_nothing_is_paired(a: StoredBatch, b: StoredBatch) -> str:
    for batch in (a, b):
        if not batch.scored:
            return f"{batch.dir} has no scored run ({batch.errors} errors, {batch.unfinished} unfinished)."
    return f"No task has a score in both {a.dir} and {b.dir}, so there is nothing to pair. Run the same tasks in both."

"""How the conditions of two batches differ. The student is what is being compared, so it is not a condition."""

from collections import Counter
from collections.abc import Iterator, Sequence

from chalk_analysis.batches import Conditions, StoredBatch

_LONGEST_VALUE = 80
_DIGESTS = {
    "code": "the tasks' code (which holds the judges)",
    "data": "the tasks' data files",
    "row": "the dataset's row",
    "services": "the tasks' services",
}
_NAMES = {"chalk": "Chalk's version", "image": "the task's image", "image_id": "the image's id"}


def warnings_about(a: StoredBatch, b: StoredBatch, tasks: Sequence[str]) -> Iterator[str]:
    """A line for each condition that is not the same for all the runs of one of `tasks`."""
    yield from _describe("A and B differ in", [(a.tasks[id].conditions[0], b.tasks[id].conditions[0]) for id in tasks])
    for name, batch in {"A": a, "B": b}.items():
        each_tasks = [batch.tasks[id].conditions for id in tasks]
        within = [(conditions[0], conditions[-1]) for conditions in each_tasks if len(conditions) > 1]
        yield from _describe(f"The runs of {name} differ among themselves in", within)
        if len(batch.students) > 1:
            yield f"{name} holds the runs of {len(batch.students)} students."
        if any("settings" not in each for conditions in each_tasks for each in conditions):
            yield f"Runs of {name} were stored without their conditions, so Chalk cannot tell whether those differ."


def _describe(opening: str, pairs: Sequence[tuple[Conditions, Conditions]]) -> Iterator[str]:
    """There is a pair for each task."""
    counts: Counter[str] = Counter()
    examples: dict[str, tuple[object, object]] = {}
    for first, second in pairs:
        for name, values in _differences(first, second):
            counts[name] += 1
            examples.setdefault(name, values)
    for name, count in counts.items():
        tasks = "1 task" if count == 1 else f"{count} tasks"
        if name in _DIGESTS:
            yield f"{opening} {_DIGESTS[name]}, for {tasks}."
        else:
            shown = " against ".join(repr(value)[:_LONGEST_VALUE] for value in examples[name])
            yield f"{opening} {_NAMES.get(name, name)}, for {tasks}: {shown}."


def _differences(first: Conditions, second: Conditions) -> Iterator[tuple[str, tuple[object, object]]]:
    """What only one of them records is not known to differ."""
    for name, ours in first.items():
        theirs = second.get(name, ours)
        if ours == theirs:
            continue
        if not (isinstance(ours, dict) and isinstance(theirs, dict)):
            yield name, (ours, theirs)
            continue
        prefix = "the setting " if name == "settings" else f"{name}."
        for part, value in ours.items():
            if value != theirs.get(part, value):
                yield prefix + part, (value, theirs[part])

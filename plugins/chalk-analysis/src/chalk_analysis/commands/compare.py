"""`chalk compare`."""

from pathlib import Path
from typing import Annotated

import typer

from chalk import cli
from chalk_analysis.batches import StoredBatch
from chalk_analysis.commands.workers import spread
from chalk_analysis.comparing import Comparison, compare_batches

_MOST_SHOWN = 20


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="The folder of the batch to compare with.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The folder of the other batch.")],
    json: cli.Json = False,
) -> None:
    """Say whether batch B is better than A, over the tasks that have a score in both."""
    comparison = compare_batches(*spread(StoredBatch.read, [a, b]))
    if json:
        cli.emit_json(comparison.as_json())
    else:
        cli.echo("\n\n".join([_batches(comparison), _changes(comparison), _conclusion(comparison)]))
    for warning in comparison.warnings:
        cli.note(f"warning: {warning}")


def _batches(comparison: Comparison) -> str:
    rows: list[list[object]] = [["", "batch", "student", "scored", "errors", "mean"]]
    for name, side in {"A": comparison.a, "B": comparison.b}.items():
        rows.append([name, Path(side.dir).name, side.student, side.scored, side.errors, f"{side.mean:.3f}"])
    return cli.table(rows)


def _changes(comparison: Comparison) -> str:
    changed = [task for task in comparison.tasks if task.difference]
    if not changed:
        return "No task has changed."
    rows = [["task", "A", "B", "change", "runs"]]
    for task in changed[:_MOST_SHOWN]:
        runs = f"{task.runs_a}, {task.runs_b}"
        rows.append([task.task, f"{task.a:.3f}", f"{task.b:.3f}", f"{task.difference:+.3f}", runs])
    if len(changed) <= _MOST_SHOWN:
        return cli.table(rows)
    return f"{cli.table(rows)}\nThese are the {_MOST_SHOWN} largest of {len(changed)} changes. --json has all."


def _conclusion(comparison: Comparison) -> str:
    tasks = comparison.tasks
    better = sum(task.difference > 0 for task in tasks)
    worse = sum(task.difference < 0 for task in tasks)
    counts = f"Paired tasks: {len(tasks)} ({better} better, {worse} worse, {len(tasks) - better - worse} the same)"
    difference = f"B - A: {comparison.difference:+.3f}"
    if comparison.low is not None and comparison.high is not None:
        difference += f" (95% interval {comparison.low:+.3f} to {comparison.high:+.3f})"
    return f"{counts}\n{difference}\n{comparison.verdict}"

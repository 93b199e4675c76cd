"""`chalk list`."""

import glob
import re
from pathlib import Path
from typing import Annotated

import typer

from chalk import cli
from chalk_analysis.batches import StoredBatch, TaskRuns

_PASS_MARK = 1
_LOST_IN_A_FILE = re.compile(r"^[ #!]| $")


def list_tasks(
    folder: Annotated[Path, typer.Argument(metavar="BATCH", help="Its folder, under runs/.")],
    mixed: Annotated[bool, typer.Option("--mixed", help="Tasks whose runs did not all get one score.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Tasks with scores, none of which is a pass.")] = False,
    passed: Annotated[bool, typer.Option("--passed", help="Tasks whose every score is a pass.")] = False,
    errors: Annotated[bool, typer.Option("--errors", help="Tasks with a run that ended in an error.")] = False,
) -> None:
    """Print a batch's task ids, one a line, for `chalk run`. Several flags give the tasks that any of them does."""
    asked = {_is_mixed: mixed, _has_failed: failed, _has_passed: passed, _has_errors: errors}
    tests = [test for test, is_asked in asked.items() if is_asked]
    batch = StoredBatch.read(folder)
    ids = [id for id, task in batch.tasks.items() if not tests or any(test(task) for test in tests)]
    if ids:
        cli.echo("\n".join(map(_as_line, ids)))
    else:
        cli.note(f"None of the {len(batch.tasks)} tasks in {batch.dir} is of that kind.")
    if tests and batch.unfinished:
        cli.note(f"warning: {batch.unfinished} of its runs have not ended, and were left out.")


def _as_line(id: str) -> str:
    """An id that a file of ids cannot hold, as it has a line break for one, becomes a pattern that matches it."""
    if id.isprintable() and not _LOST_IN_A_FILE.search(id):
        return id
    pattern = "".join(character if character.isprintable() else "?" for character in glob.escape(id))
    return _LOST_IN_A_FILE.sub("?", pattern)


def _is_mixed(task: TaskRuns) -> bool:
    return len(set(task.scores)) > 1


def _has_failed(task: TaskRuns) -> bool:
    return bool(task.scores) and max(task.scores) < _PASS_MARK


def _has_passed(task: TaskRuns) -> bool:
    return bool(task.scores) and min(task.scores) >= _PASS_MARK


def _has_errors(task: TaskRuns) -> bool:
    return task.errors > 0

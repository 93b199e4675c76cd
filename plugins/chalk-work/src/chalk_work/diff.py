"""`chalk diff`."""

import tempfile
from pathlib import Path
from typing import Annotated, TextIO

import typer

from chalk.cli import Pull, echo, note, own_stdout, run_until_signal, table
from chalk.sdk import ChalkError, snapshots
from chalk_work.changes import Changes
from chalk_work.leaving_out import shown, visible
from chalk_work.options import RunFolder, StepNumber
from chalk_work.originals import read_originals
from chalk_work.patches import Bounds, Patch, make_patch
from chalk_work.runs import KeptRun

_OUTSIDE = b"# The rest is outside the working directory, and `git apply` skips it.\n"


def diff(
    run: RunFolder,
    step: StepNumber = None,
    stat: Annotated[bool, typer.Option("--stat", help="Print only a line for each file.")] = False,
    backend: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where an image's files are read. Default: the run's own.")
    ] = None,
    pull: Pull = False,
) -> None:
    """Print what the student changed, as a patch for `git apply`."""
    changes = Changes(KeptRun.read(run, step))
    output = own_stdout()
    with tempfile.TemporaryDirectory(prefix="chalk-") as scratch:
        store = snapshots.ContentStore(Path(scratch, "originals"))
        changes = _with_originals(changes, store, backend=backend, pull=pull or None)
        patch = make_patch(changes, Bounds(), with_binary=not stat and not output.isatty())
    if not stat:
        _print_patch(patch, output)
    elif patch.files:
        echo(table((file.status, file.size(), shown(file.name)) for file in patch.files))
    for line in patch.notes:
        note(line)
    if not patch.files and not patch.notes:
        note("The student changed no file.")


def _with_originals(changes: Changes, store: snapshots.ContentStore, **flags: str | int | None) -> Changes:
    # An imported task may put files in place after its setup, and they are not the student's.
    is_imported = changes.run.result.isolation == "weaker"
    if not is_imported and not any(changes.unknown_paths()):
        return changes
    note("Starting a sandbox of the task, to read the files as they were before.")
    try:
        return Changes(changes.run, run_until_signal(read_originals(changes, store, **flags)))
    except ChalkError as error:
        note(f"They cannot be read. {error}")
        return changes


def _print_patch(patch: Patch, output: TextIO) -> None:
    inside = [file.text for file in patch.files if not file.is_outside]
    outside = [_commented(file.text) for file in patch.files if file.is_outside]
    texts = [*inside, _OUTSIDE, *outside] if outside else inside
    for text in texts:
        if output.isatty():
            echo("\n".join(map(visible, text.split(b"\n")[:-1])))
        else:
            output.buffer.write(text)
    output.flush()


def _commented(text: bytes) -> bytes:
    return b"# " + text[:-1].replace(b"\n", b"\n# ") + b"\n"

"""`chalk diff`."""

from typing import Annotated, TextIO

import typer

from chalk.cli import Pull, echo, note, own_stdout, table
from chalk_work.leaving_out import shown, visible
from chalk_work.options import ReadingBackend, RunFolder, StepNumber
from chalk_work.originals import read_changes
from chalk_work.patches import Bounds, Patch, make_patch
from chalk_work.runs import KeptRun

_OUTSIDE = b"# The rest is outside the working directory, and `git apply` skips it.\n"


def diff(
    run: RunFolder,
    step: StepNumber = None,
    stat: Annotated[bool, typer.Option("--stat", help="Print only a line for each file.")] = False,
    backend: ReadingBackend = None,
    pull: Pull = False,
) -> None:
    """Print what the student changed, as a patch for `git apply`."""
    output = own_stdout()
    with read_changes(KeptRun.read(run, step), backend=backend, pull=pull or None) as changes:
        patch = make_patch(changes, Bounds(), with_binary=not stat and not output.isatty())
    if not stat:
        _print_patch(patch, output)
    elif patch.files:
        echo(table((file.status, file.size(), shown(file.name)) for file in patch.files))
    for line in patch.notes:
        note(line)
    if not patch.files and not patch.notes:
        note("The student changed no file.")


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

"""`chalk files`."""

import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from chalk.cli import Pull, echo, note, own_stdout
from chalk.sdk import UsageError, snapshots
from chalk_work.changes import Change, Changes
from chalk_work.leaving_out import Notes, why_always_left_out
from chalk_work.options import ReadingBackend, RunFolder, StepNumber
from chalk_work.originals import read_changes
from chalk_work.runs import KeptRun
from chalk_work.trees import Entry, Kind

_OUTSIDE = "_outside"
# Hard links cost a student nothing, and here each is a copy.
_MOST_REPEATED_BYTES = 256 << 20


def files(
    run: RunFolder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder that is new or empty.")],
    step: StepNumber = None,
    backend: ReadingBackend = None,
    pull: Pull = False,
) -> None:
    """Write the files that the student made or changed into a folder."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not an empty folder. Name one that is new or empty.")
    own_stdout()
    with read_changes(KeptRun.read(run, step), backend=backend, pull=pull or None) as changes:
        _write_changes(changes, out)


def _write_changes(changes: Changes, out: Path) -> None:
    notes = Notes()
    chosen = {changes.name_of(entry.path): entry for entry in _choose(changes, notes)}
    outside = _free_name(list(chosen))
    names = {f"/{outside}{name}" if name.startswith("/") else f"/{name}": name for name in chosen}
    entries = [chosen[name]._replace(path=place) for place, name in names.items()]
    unwritten = _write(changes.run.store, entries, out)
    for place in sorted(unwritten & names.keys()):
        notes.add("Left out, as this disk cannot hold the name", names[place])
    written = sum(entry.kind == Kind.FILE and entry.path not in unwritten for entry in entries)
    echo(f"Wrote {written} {'file' if written == 1 else 'files'} to {out}.")
    if any(name.startswith("/") for name in chosen):
        note(f"Those from outside {changes.run.work.workdir} are in {out / outside}.")
    for line in [*changes.not_kept(), *notes.lines()]:
        note(line)


def _choose(changes: Changes, notes: Notes) -> Iterator[Entry]:
    contents = set()
    repeated_bytes = 0
    for change in changes:
        name = changes.name_of(change.path)
        reason = why_always_left_out(change) or _why_no_file(change)
        if reason:
            notes.add(reason, name)
            continue
        entry = change.new
        assert entry
        if entry.content in contents:
            if repeated_bytes + entry.size > _MOST_REPEATED_BYTES:
                notes.add("Left out, as further copies of another file", name)
                continue
            repeated_bytes += entry.size
        contents.add(entry.content)
        yield entry


def _why_no_file(change: Change) -> str | None:
    if change.new is None:
        return "Deleted by the student"
    if change.new.kind == Kind.LINK:
        return "Left out, as links"
    return None


def _free_name(names: Sequence[str]) -> str:
    """For the folder of files from outside the working directory, as the student may have taken the usual one."""
    taken = {name.partition("/")[0].lower() for name in names}
    name = _OUTSIDE
    while name in taken:
        name += "_"
    return name


def _write(store: snapshots.ContentStore, entries: Sequence[Entry], out: Path) -> set[str]:
    """Write all that can be named here, and give the other paths. After a failure, `out` is empty again."""
    parents = {str(parent) for entry in entries for parent in PurePosixPath(entry.path).parents[:-1]}
    folders = [Entry(path, Kind.FOLDER, mtime_ns=time.time_ns()) for path in parents]
    out.mkdir(parents=True, exist_ok=True)
    try:
        return {entry.path for entry in snapshots.unpack(store, [*entries, *folders], "/", out)}
    except BaseException:
        for path in out.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        raise

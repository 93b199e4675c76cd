"""What only the image has of the files that a student changed, read in a fresh sandbox of the task."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from chalk.cli import note, run_until_signal
from chalk.sdk import ChalkError, Sandbox, snapshots
from chalk_work.changes import Changes, Source
from chalk_work.runs import KeptRun
from chalk_work.trees import Entry, Kind

_MAX_BYTES = 1 << 30


@contextlib.contextmanager
def read_changes(run: KeptRun, **flags: str | int | None) -> Iterator[Changes]:
    """It starts a sandbox only if the kept work cannot tell what was there before. `flags` are settings."""
    changes = Changes(run)
    # An imported task may put files in place after its setup, and they are not the student's.
    is_imported = run.result.isolation == "weaker"
    with tempfile.TemporaryDirectory(prefix="chalk-") as scratch:
        if is_imported or any(changes.unknown_paths()):
            note("Starting a sandbox of the task, to read the files as they were before.")
            store = snapshots.ContentStore(Path(scratch, "originals"))
            try:
                changes = Changes(run, run_until_signal(_read_originals(changes, store, **flags)))
            except ChalkError as error:
                note(f"They cannot be read. {error}")
        yield changes


async def _read_originals(changes: Changes, store: snapshots.ContentStore, **flags: str | int | None) -> Source:
    touched = changes.touched.values()
    folders = [entry for entry in touched if entry.kind == Kind.FOLDER]
    paths = [entry.path for entry in touched if entry.kind != Kind.FOLDER]
    # Most of a folder may be unchanged, and huge. Asking for a name that it cannot hold lists it and reads nothing.
    paths += [f"{folder.path}/." for folder in folders]
    async with changes.run.open(with_work=False, **flags) as sandbox:
        if sandbox.image_id != changes.run.result.conditions.get("image_id"):
            note("The task's image is not the one that the run had, so some differences may be the image's.")
        listed = await _take(sandbox, store, paths)
        deleted = [path for folder in folders for path in _deleted_from(folder, listed)]
        return await _take(sandbox, store, [*paths, *deleted]) if deleted else listed


async def _take(sandbox: Sandbox, store: snapshots.ContentStore, paths: Sequence[str]) -> Source:
    layer = await snapshots.take(sandbox, store, _MAX_BYTES, part=snapshots.Part.WITH_BASE, paths=paths)
    if layer.is_cut_short:
        raise snapshots.Damaged("They are too many to list.")
    return Source.read(store, layer)


def _deleted_from(folder: Entry, before: Source) -> list[str]:
    """A few of these may rather be files of the setup's that have stayed, which does no harm."""
    old = before.listing.entries.get(folder.path)
    if old is None or old.keeps is None or folder.keeps is None:
        return []
    return [f"{folder.path}/{name}" for name in set(old.keeps) - set(folder.keeps)]

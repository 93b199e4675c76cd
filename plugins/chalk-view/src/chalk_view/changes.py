"""What a run's student changed, cut to a size that a page can hold. It has nothing of root's, and starts no sandbox."""

from pathlib import Path

from chalk.sdk import ChalkError, Result, is_plain_file, snapshots
from chalk_view.folders import Json
from chalk_work.sdk import Bounds, Changes, FilePatch, KeptRun, make_patch, shown

_BOUNDS = Bounds(file_bytes=1 << 20, bytes=8 << 20, files=200)
_TEXT_BYTES = 1 << 20
_CUT = "Some patches are left out for their size. `chalk diff` prints them."


def changes_of(result: Result) -> Json:
    folder = _folder_with_work(result) if result.has_kept_work or result.regraded_from else None
    if folder is None:
        lacking = [f"Not kept: {what}" for what in result.not_kept]
        return {"files": [], "notes": ["This run has no kept work.", *lacking]}
    try:
        patch = make_patch(Changes(KeptRun.read(folder)), _BOUNDS, with_binary=False)
    except ChalkError as error:
        return {"files": [], "notes": [str(error)]}
    room = _TEXT_BYTES
    files = []
    for file in patch.files:
        fits = len(file.text) <= room
        files.append(_as_json(file, with_text=fits))
        if fits:
            room -= len(file.text)
    is_cut = any(file["patch"] is None for file in files)
    return {"files": files, "notes": [*patch.notes, _CUT] if is_cut else patch.notes}


def _as_json(file: FilePatch, with_text: bool) -> Json:
    text = file.text.decode(errors="backslashreplace") if with_text else None
    return {
        "name": shown(file.name),
        "outside": file.is_outside,
        "status": file.status,
        "size": file.size(),
        "patch": text,
    }


def _folder_with_work(result: Result) -> Path | None:
    """A regrade's original is looked for only in the batches beside its own, and no link is followed."""
    folder = Path(result.dir)
    if result.regraded_from:
        original = Path(str(result.regraded_from))
        folder = folder.parent.parent / original.parent.name / original.name
    store = snapshots.ContentStore.beside(folder).folder
    is_direct = folder.resolve() == folder and not store.is_symlink()
    return folder if is_direct and is_plain_file(folder / snapshots.WORK) else None

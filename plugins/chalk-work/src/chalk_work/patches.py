"""The student's changes as a patch for each file."""

import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass

from chalk_work.changes import Change, Changes, as_bytes
from chalk_work.git_diff import Blob, Pair, patches_of
from chalk_work.leaving_out import Notes, why_always_left_out
from chalk_work.trees import Entry, Kind

_HUNKS = re.compile(rb"(?m)^@@ .*\n(?:[-+ \\].*\n)*")
_BINARY = re.compile(rb"(?m)^(GIT binary patch|Binary files )")


@dataclass(frozen=True)
class Bounds:
    """What one patch may hold. Both sides of a change count."""

    file_bytes: int = 64 << 20
    bytes: int = 512 << 20
    files: int = 250_000


@dataclass(frozen=True)
class FilePatch:
    name: str
    """Relative to the working directory, and absolute if it is outside."""
    status: str
    text: bytes

    @property
    def is_outside(self) -> bool:
        return self.name.startswith("/")

    def size(self) -> str:
        """Such as `+3 -1`."""
        if _BINARY.search(self.text):
            return "binary"
        hunks = b"".join(_HUNKS.findall(self.text))
        added = hunks.count(b"\n+")
        removed = hunks.count(b"\n-")
        return f"+{added} -{removed}"


@dataclass(frozen=True)
class Patch:
    files: list[FilePatch]
    """Those in the working directory come first."""
    notes: list[str]
    """What it lacks."""


def make_patch(changes: Changes, bounds: Bounds, *, with_binary: bool) -> Patch:
    """Without `with_binary`, a binary file gets only a line that says it differs."""
    notes = Notes()
    chosen = _choose(changes, bounds, notes)
    inside = [change for change in chosen if _is_inside(changes, change)]
    outside = [change for change in chosen if not _is_inside(changes, change)]
    files = _compare(changes, inside, *(["--binary"] if with_binary else []))
    files += _compare(changes, outside, "--src-prefix=/", "--dst-prefix=/")
    for path in changes.unknown_paths():
        if changes.touched[path].kind == Kind.FOLDER:
            notes.add("Files of the image's that were deleted from these would not show", changes.name_of(path))
    return Patch(files, [*changes.not_kept(), *notes.lines()])


def _is_inside(changes: Changes, change: Change) -> bool:
    return changes.name_of(change.path) != change.path


def _choose(changes: Changes, bounds: Bounds, notes: Notes) -> list[Change]:
    """If there is no room for all, the work comes before what tools leave in hidden folders or elsewhere."""
    chosen: list[Change] = []
    room = bounds.bytes
    for change in sorted(changes, key=lambda change: (not _is_inside(changes, change), "/." in change.path)):
        name = changes.name_of(change.path)
        size = sum(entry.size for entry in (change.old, change.new) if entry)
        reason = why_always_left_out(change) or _why_it_is_noise(change) or _why_git_cannot_say(change)
        if reason:
            notes.add(reason, name)
        elif size > bounds.file_bytes:
            notes.add("Left out, as too large to compare", name)
        elif size > room or len(chosen) >= bounds.files:
            notes.add("Left out, as there is no room for more", name)
        else:
            chosen.append(change)
            room -= size
            if not change.is_old_known:
                notes.add("Shown whole, as it is not known what was there before", name)
    return chosen


def _why_it_is_noise(change: Change) -> str | None:
    """Running Python leaves these beside nearly any work, and they would bury it."""
    if "/__pycache__/" in change.path or "/.pytest_cache/" in change.path:
        return "Left out, as Python's caches"
    return None


def _why_git_cannot_say(change: Change) -> str | None:
    old = change.old
    new = change.new
    if not old and not new:
        return "Deleted, and the earlier content is not known"
    if new and new.kind == Kind.FOLDER:
        return "Left out, as empty folders"
    if new and new.kind == Kind.LINK and "/.gitmodules" in new.path.lower():
        return "Left out, as git refuses a link of that name"
    if old and new and (_mode_of(old), old.content) == (_mode_of(new), new.content):
        return "Left out, as only permissions changed that git does not record"
    return None


def _mode_of(entry: Entry) -> bytes:
    """Git knows only these three."""
    if entry.kind == Kind.LINK:
        return b"120000"
    return b"100755" if entry.mode & stat.S_IXUSR else b"100644"


def _compare(changes: Changes, chosen: Sequence[Change], *flags: str) -> list[FilePatch]:
    texts = patches_of([_pair_of(changes, change) for change in chosen], *flags)
    files = zip(chosen, texts, strict=True)
    return [FilePatch(changes.name_of(change.path), _status_of(change), text) for change, text in files]


def _pair_of(changes: Changes, change: Change) -> Pair:
    def blob(entry: Entry | None) -> Blob | None:
        return Blob(_mode_of(entry), changes.content_of(entry)) if entry else None

    return Pair(as_bytes(changes.name_of(change.path).removeprefix("/")), blob(change.old), blob(change.new))


def _status_of(change: Change) -> str:
    if not change.is_old_known:
        return "new or changed"
    if not change.old:
        return "new"
    return "changed" if change.new else "deleted"

"""Where the working directory is an overlay of built files: telling what was written, without looking at the rest."""

import itertools
import os

from chalk.proctor.student import seat
from chalk.protocol import layout


def is_overlaid() -> bool:
    return os.path.isdir(layout.WRITTEN)


def written_in(folder: str, most: int | None = None) -> set[str]:
    """The names in a folder of the working directory that are new, changed or gone, or have such a thing below.

    It stops at one more than `most`.
    """
    try:
        with os.scandir(layout.WRITTEN + folder.removeprefix(seat.workdir)) as entries:
            return {entry.name for entry in itertools.islice(entries, most and most + 1)}
    except OSError:
        return set()


def has_original(path: str) -> bool:
    return os.path.lexists(layout.ORIGINALS + path.removeprefix(seat.workdir))


def shows_its_originals(folder: str, written: set[str]) -> bool:
    """Whether the rest of a folder is as it was built. One built file that shows there speaks for them all.

    None does if the folder was made anew, or if another was renamed to take its place.
    """
    try:
        with os.scandir(layout.ORIGINALS + folder.removeprefix(seat.workdir)) as originals:
            for original in originals:
                if original.name not in written:
                    built = original.stat(follow_symlinks=False)
                    shown = os.lstat(f"{folder}/{original.name}")
                    return (built.st_ctime_ns, built.st_mtime_ns) == (shown.st_ctime_ns, shown.st_mtime_ns)
        return _has_nothing_but(folder, written)
    except OSError:
        return False


def _has_nothing_but(folder: str, names: set[str]) -> bool:
    with os.scandir(folder) as entries:
        return all(entry.name in names for entry in entries)

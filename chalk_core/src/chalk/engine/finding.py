"""Finding runs and batches on disk. No link is followed, as a folder of runs may have come from someone else."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from chalk.engine.store import BATCH, EVENTS

_DEEPEST = 8
_STUDENTS_FILES = "io"  # A ticket's sandbox chooses what is in this folder.
_DIGITS = re.compile(r"\d+")


def is_plain_file(path: str | Path) -> bool:
    """False for a link, a pipe or a folder, and where there is nothing."""
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False


def is_run(folder: Path) -> bool:
    return is_plain_file(f"{folder}/{EVENTS}")


def is_batch(folder: Path) -> bool:
    """Whether `chalk run` or `chalk regrade` made the folder."""
    return is_plain_file(folder / BATCH)


def find_runs(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    """`folder` itself if it is a run, and otherwise each run below it, ended or not."""
    if is_run(folder):
        yield folder
    elif depth:
        for each in _subfolders(folder):
            yield from find_runs(each, depth - 1)


def find_batches(root: Path, indexes: Collection[str] = (BATCH,)) -> list[Path]:
    """`root` itself if it is one batch or one run, and otherwise the batches in it.

    A batch is a folder with runs in it. One that has none yet is known by holding a file named in `indexes`.
    """

    def has_index(folder: Path) -> bool:
        return any(is_plain_file(folder / name) for name in indexes)

    if has_index(root) or is_run(root):
        return [root]
    inside = _subfolders(root)
    if any(map(is_run, inside)) and not any(map(has_index, inside)):
        return [root]
    return [each for each in inside if has_index(each) or any(find_runs(each))]


def newest_first(root: Path) -> list[Path]:
    """The batches of `chalk run` and `chalk regrade` at or in `root`, by when each was last started or resumed."""
    batches = filter(is_batch, [root, *_subfolders(root)])
    return sorted(batches, key=lambda batch: ((batch / BATCH).stat().st_mtime_ns, batch), reverse=True)


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    names.sort(key=_natural_order)
    return [folder / name for name in names if not name.startswith(".") and name != _STUDENTS_FILES]


def _natural_order(name: str) -> str:
    """It puts `loop-2` before `loop-10`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name)

"""Changing the student's files for the time of a test run, with the student's rights."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from chalk import SubmissionError
from chalk.subprocess import as_student

# The engine decides who is to blame for these.
_NOT_THE_FILES_FAULT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EIO, errno.EROFS)


@contextlib.contextmanager
def in_students_files() -> Iterator[None]:
    """Only the student can have made its own files unusable, so that scores 0."""
    with as_student():
        try:
            yield
        except (OSError, RecursionError) as error:
            if isinstance(error, OSError) and error.errno in _NOT_THE_FILES_FAULT:
                raise
            raise SubmissionError(f"The tests cannot be put in place: {error}") from None


def walk(workdir: Path, without: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Each path below `workdir` that is no folder, from there. It follows no link. Call it as the student."""
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        with os.scandir(workdir / folder) as entries:
            found = [(entry.name, entry.stat(follow_symlinks=False)) for entry in entries]
        for name, info in found:
            path = os.path.join(folder, name)
            if _is_roots_own(info):
                continue
            if not stat.S_ISDIR(info.st_mode):
                yield path, info
            elif name != ".git" and path != without:
                waiting.append(path)


def _is_roots_own(info: os.stat_result) -> bool:
    """`setup()` may leave something that the student, and so the runner, cannot read."""
    return info.st_uid == 0 and not info.st_mode & stat.S_IROTH


class TemporaryChanges:
    """All of them are undone at the end, so that a later step finds its own work and none of the hidden tests."""

    def __init__(self, workdir: Path) -> None:
        self.workdir = workdir
        # It is on the same disk, so that anything at all can be moved there.
        self._aside = workdir / f".chalk-aside-{secrets.token_hex(8)}"
        self._undo: list[tuple[Path, Path | None]] = []

    def __enter__(self) -> Self:
        with in_students_files():
            self._aside.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        with as_student():
            for path, original in reversed(self._undo):
                with contextlib.suppress(OSError, RecursionError):
                    _delete(path)
                    if original:
                        original.rename(path)
            with contextlib.suppress(OSError, RecursionError):
                _delete(self._aside)

    def files(self) -> dict[str, os.stat_result]:
        with in_students_files():
            return dict(walk(self.workdir, without=self._aside.name))

    def remove(self, path: str) -> None:
        with in_students_files():
            self._clear(self.workdir / path)

    def write(self, path: str, content: bytes, mode: int) -> None:
        """Put a file or a link at `path`, whatever the student has put there or on the way to it."""
        target = self.workdir / path
        with in_students_files():
            for parent in reversed(Path(path).parents[:-1]):
                folder = self.workdir / parent
                if folder.is_symlink() or not folder.is_dir():
                    self._clear(folder)
                    folder.mkdir()
            self._clear(target)
            if stat.S_ISLNK(mode):
                os.symlink(content, target)
                return
            with open(target, "xb") as file:
                file.write(content)
                os.fchmod(file.fileno(), stat.S_IMODE(mode))

    def _clear(self, path: Path) -> None:
        if not os.path.lexists(path):
            self._undo.append((path, None))
        elif path.parent.stat().st_dev != self._aside.stat().st_dev:
            _delete(path)  # A report in /tmp, say.
        else:
            original = self._aside / str(len(self._undo))
            path.rename(original)
            self._undo.append((path, original))


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

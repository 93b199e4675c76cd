"""Reading and writing files with the student's rights."""

import asyncio
import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from typing import Annotated, TypeVar

from chalk.proctor import Field
from chalk.subprocess import as_student, open_as_student, student_env
from chalk.tools._errors import ToolError

T = TypeVar("T")

FilePath = Annotated[str, Field(description="An absolute path, or one from the directory that the shell starts in.")]

MAX_EDIT_BYTES = 16 << 20
# Below this, a thread would cost more than the work.
_SMALL_BYTES = 1 << 16

# Two changes to one file must not interleave, and a file can have many names.
writing = asyncio.Lock()


def expand(path: str) -> str:
    if not path or "\0" in path:
        raise ToolError(f"{path!r} is not a path.")
    if path.startswith("~/"):
        return student_env().get("HOME", "~") + path[1:]
    return path


@contextlib.contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turn the system's errors into the tool's, naming only the path that the student gave."""
    try:
        yield
    except OSError as error:
        # ENXIO is how a socket, or a FIFO with no reader, refuses to open.
        reason = "Not a regular file" if error.errno == errno.ENXIO else error.strerror
        raise ToolError(f"{path}: {reason}.") from None


@contextlib.contextmanager
def opened(path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
    with reporting(path):
        fd = open_as_student(expand(path), flags)
        try:
            yield fd
        finally:
            os.close(fd)


def check_size(path: str, size: int, limit: int, advice: str) -> None:
    if size > limit:
        raise ToolError(f"{path}: {size:,} bytes is over the limit of {limit:,}. {advice}")


async def off_loop(size: int, work: Callable[[], T]) -> T:
    """Do `work` on `size` bytes, in a thread if that is many and the process limit allows one."""
    if size > _SMALL_BYTES:
        import anyio.to_thread  # Most runs never need it.

        with contextlib.suppress(RuntimeError):
            return await anyio.to_thread.run_sync(work)
    return work()


def overwrite(fd: int, data: bytes) -> None:
    """Replace a file's content in place, which keeps its links, owner and attributes."""
    before = os.fstat(fd)
    try:
        _reserve(fd, len(data), before.st_size)
        done = 0
        while done < len(data):
            done += os.pwrite(fd, memoryview(data)[done:], done)
        os.ftruncate(fd, len(data))
    finally:
        # Writing clears these bits. Only an owner may put them back.
        if before.st_mode & (stat.S_ISUID | stat.S_ISGID):
            with as_student(), contextlib.suppress(PermissionError):
                os.fchmod(fd, stat.S_IMODE(before.st_mode))


def _reserve(fd: int, size: int, old_size: int) -> None:
    """Claim the space first, so that a full disk is found before any old byte is lost."""
    try:
        if size:
            os.posix_fallocate(fd, 0, size)
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EINVAL, errno.EBADF):  # This file system cannot.
            return
        if os.fstat(fd).st_size != old_size:
            os.ftruncate(fd, old_size)
        raise OSError(error.errno, f"{error.strerror}; nothing was changed") from None

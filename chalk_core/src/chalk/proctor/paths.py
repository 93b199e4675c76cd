"""Opening a path that the student chose."""

import contextlib
import errno
import os
import stat

from chalk.proctor.student import as_student, seat

# These are the kernel's limits.
_MAX_LINKS = 40
_MAX_PATH = 4096


def open_as_student(path: str | os.PathLike[str], flags: int = os.O_RDONLY, mode: int = 0o666) -> int:
    """Open a regular file with the student's rights, and return its descriptor.

    A relative path starts at the working directory. Anything but a regular file raises OSError at once.
    """
    with as_student():
        # The kernel lets a process through its own /proc links whatever its ids, so follow none.
        *parents, last = _resolve(path, follow=not flags & os.O_NOFOLLOW) or ["."]
        with contextlib.ExitStack() as opened:
            try:
                at = os.open("/", os.O_PATH)
                opened.callback(os.close, at)
                for parent in parents:
                    at = os.open(parent, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
                    opened.callback(os.close, at)
                fd = os.open(last, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, mode, dir_fd=at)
            except OSError as error:
                raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    if not stat.S_ISREG(kind := os.fstat(fd).st_mode):
        os.close(fd)
        code = errno.EISDIR if stat.S_ISDIR(kind) else errno.EINVAL
        raise OSError(code, "Is a directory" if stat.S_ISDIR(kind) else "Not a regular file", os.fspath(path))
    return fd


def _resolve(path: str | os.PathLike[str], *, follow: bool) -> list[str]:
    """The names from the root to `path`, with no link among them. It never looks inside /proc."""
    if len(os.fspath(path)) > _MAX_PATH:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG), os.fspath(path))
    done: list[str] = []
    left = [name for name in reversed(os.path.join(seat.workdir, path).split("/")) if name not in ("", ".")]
    links = 0
    while left:
        name = left.pop()
        if name == "..":
            done = done[:-1]
        elif name not in ("", "."):
            done = [*done, name]
        if done == ["proc"] or links > _MAX_LINKS:
            code = errno.ELOOP if links > _MAX_LINKS else errno.EACCES
            raise OSError(code, os.strerror(code), os.fspath(path))
        here = "/" + "/".join(done)
        if (left or follow) and os.path.islink(here):
            target = os.readlink(here)
            links += 1
            done = [] if target.startswith("/") else done[:-1]
            left += reversed(target.split("/"))
    return done

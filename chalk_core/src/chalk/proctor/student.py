"""Who the student is, and how root acts as the student."""

import contextlib
import ctypes
import errno
import os
import re
import resource
import signal
import stat
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

libc = ctypes.CDLL(None, use_errno=True)
PR_SET_DUMPABLE = 4

_SECRET = re.compile(r"(^|_)(API)?(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|AUTH)S?(_|$)", re.IGNORECASE)
_MAX_LINKS, _MAX_PATH = 40, 4096  # as in the kernel
_CANNOT_RUN = 126  # as from a shell
_SETRESUID = {"x86_64": 117, "aarch64": 147}


@dataclass
class Seat:
    """The student's circumstances in this sandbox, which the host sets at the start."""

    workdir: str = "."
    env: dict[str, str] = field(default_factory=dict)
    root_only_env: set[str] = field(default_factory=set)
    rlimits: dict[int, int] = field(default_factory=dict)
    turn_is_over: bool = False
    channel_fds: tuple[int, ...] = ()
    log_inode: int = 0


seat = Seat()
in_tool = ContextVar("in_tool", default=False)


def _is_too_late() -> bool:
    """A tool's thread cannot be cancelled, so it may still be running when the judge starts."""
    return seat.turn_is_over and in_tool.get()


def student_id() -> int:
    return int(os.environ.get("CHALK_DEMOTE_ID", os.getuid()))


def demotes() -> bool:
    """False where the proctor and the student are one user."""
    return student_id() != os.getuid()


def student_env() -> dict[str, str]:
    """The server's environment without secrets, and with the student's HOME, USER, LOGNAME and PATH."""
    public = {
        name: value for name, value in os.environ.items() if name not in seat.root_only_env and not _SECRET.search(name)
    }
    return public | seat.env


def make_demote_fn(*fds: int) -> Callable[[], None]:
    """A `preexec_fn` that makes the child the student, under the student's limits.

    `fds` are the child's descriptors that are pipes made for it. They are handed over, so that the child can
    reopen them by path.
    """
    student, change = student_id(), demotes()

    def demote() -> None:
        if _is_too_late():
            os._exit(_CANNOT_RUN)
        for fd in seat.channel_fds:
            os.close(fd)
        # When memory runs out, the kernel must pick the student before the proctor. Only a dumpable process
        # may ask for that.
        libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
        with contextlib.suppress(OSError):
            os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
        for limit, value in seat.rlimits.items():
            resource.setrlimit(limit, (value, value))
        if not change:
            return
        for fd in fds:
            info = os.fstat(fd)
            if stat.S_ISFIFO(info.st_mode) and info.st_ino != seat.log_inode:
                os.fchown(fd, student, student)
        os.setgroups([])
        os.setresgid(student, student, student)
        os.setresuid(student, student, student)
        try:
            # It entered its folder as root, perhaps through a link of the student's to one of root's.
            if (here := os.getcwd()) != seat.workdir:
                os.chdir(here)
        except OSError as error:
            os.write(2, f"cannot enter the folder: {error.strerror}\n".encode())
            os._exit(_CANNOT_RUN)

    return demote


def make_preexec(*fds: int) -> Callable[[], None]:
    """Like `make_demote_fn`, in a new session, so that the child's process group can be killed."""
    demote = make_demote_fn(*fds)

    def preexec() -> None:
        os.setsid()
        demote()

    return preexec


@contextlib.contextmanager
def as_student() -> Iterator[None]:
    """File operations in this block are checked as the student's, and new files belong to the student.

    It holds for the calling thread alone, so do not `await` inside it. Open a path that the student chose
    with `open_as_student`.
    """
    if _is_too_late():
        raise PermissionError(errno.EPERM, "The step is over")
    if not demotes():
        yield
        return
    student = student_id()
    gid, uid = libc.setfsgid(student), libc.setfsuid(student)
    try:
        if libc.setfsuid(-1) != student:  # the call reports no failure but this way
            raise PermissionError(errno.EPERM, "Cannot act as the student")
        yield
    finally:
        libc.setfsuid(uid)
        libc.setfsgid(gid)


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
        done = done[:-1] if name == ".." else done if name in ("", ".") else [*done, name]
        if done == ["proc"] or links > _MAX_LINKS:
            code = errno.ELOOP if links > _MAX_LINKS else errno.EACCES
            raise OSError(code, os.strerror(code), os.fspath(path))
        if (left or follow) and os.path.islink(here := "/" + "/".join(done)):
            target, links = os.readlink(here), links + 1
            done = [] if target.startswith("/") else done[:-1]
            left += reversed(target.split("/"))
    return done


def kill_all() -> bool:
    """Send SIGKILL to every process of the student, and say whether any has yet to die.

    One `kill(-1)` is atomic, so no fork loop outruns it. This thread makes it with the student's ids, which
    spares root's services and needs no new process when the student has used them all up.
    """
    if os.getpid() != 1:
        raise RuntimeError("only a sandbox's first process may kill the student's")
    student, me = student_id(), os.getuid()
    # The raw call changes one thread; the C library's changes them all.
    setresuid = _SETRESUID[os.uname().machine]
    if libc.syscall(setresuid, student, student, me):
        raise OSError(ctypes.get_errno(), "Cannot act as the student")
    try:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(-1, signal.SIGKILL)
    finally:
        libc.syscall(setresuid, me, me, me)
    return any(_is_alive(pid, student if demotes() else None) for pid in os.listdir("/proc") if pid.isdigit())


def _is_alive(pid: str, uid: int | None) -> bool:
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            status = file.read()
    except OSError:
        return False
    if pid == "1" or (uid is not None and b"\nUid:\t%d\t" % uid not in status):
        return False
    # A zombie leader can still have running threads.
    return not (b"\nState:\tZ" in status and b"\nThreads:\t1\n" in status)

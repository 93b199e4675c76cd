"""Who the student is, and how root acts as the student."""

import contextlib
import ctypes
import errno
import functools
import os
import re
import resource
import stat
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from chalk.proctor.gvisor import IS_GVISOR
from chalk.protocol.errors import Fault

libc = ctypes.CDLL(None, use_errno=True)
PR_SET_DUMPABLE = 4
UMASK = 0o022

_SECRET = re.compile(r"(^|_)(API)?(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|AUTH)S?(_|$)", re.IGNORECASE)
# The raw calls change one thread, where the C library's change them all.
_SETGROUPS, _SETRESUID, _SETRESGID = (116, 117, 119) if os.uname().machine == "x86_64" else (159, 147, 149)
_UNCHANGED = -1
_CANNOT_RUN = 126  # as from a shell


@dataclass
class Seat:
    """The student's circumstances in this sandbox, which the host sets at the start."""

    workdir: str = "."
    env: dict[str, str] = field(default_factory=dict)
    image_env: dict[str, str] = field(default_factory=dict)
    env_before_bashrc: dict[str, str] = field(default_factory=dict)
    bashrc_env: dict[str, str] = field(default_factory=dict)
    root_only_env: set[str] = field(default_factory=set)
    rlimits: dict[int, int] = field(default_factory=dict)
    cpus: float = 1.0
    memory: int = 0
    disk: int = 0
    ram_disks: tuple[str, ...] = ()
    root_counts_as_memory: bool = True
    """Whether files do that are written outside the RAM disks, where those are kept in memory too."""
    niceness: int = 0
    notices: list[str] = field(default_factory=list)
    """What the run's transcript must say about this sandbox."""
    turn_is_over: bool = False
    channel_fds: tuple[int, ...] = ()
    chalks_ports: set[int] = field(default_factory=set)
    """Those that the proctor listens on for Chalk, and not for the task."""
    log_inode: int = 0
    judges_programs: str = ""
    """What leads the PATH of the commands that a judge runs."""
    service_ids: set[int] = field(default_factory=set)
    """The users of the declared services that run beside the student."""
    started_ns: int = 0
    """When the proctor began to change files, on the clock that dates them."""
    helpers: tuple[int, ...] = ()
    """Under gVisor, the pids of the launcher and of the first process of the student's namespace."""
    is_being_routed: bool = False
    """Whether this is a fork that will hand its program to that launcher."""
    hides_root: bool = False
    """Whether root's processes must be kept from the student's sight."""

    def add_root_env(self, variables: Mapping[str, str]) -> None:
        """Set variables for tools and judges, which the student's processes do not get."""
        self.root_only_env |= variables.keys()
        os.environ.update(variables)


seat = Seat()
in_tool = ContextVar("in_tool", default=False)


def is_too_late() -> bool:
    """A tool's thread cannot be cancelled, so it may still be running when the judge starts."""
    return seat.turn_is_over and in_tool.get()


def student_id() -> int:
    return int(os.environ.get("CHALK_DEMOTE_ID", os.getuid()))


def _image_groups() -> list[int]:
    """The student's group and then its further ones, where it is one of an image's own users."""
    return [int(group) for group in os.environ.get("CHALK_DEMOTE_GROUPS", "").split()]


def has_own_groups() -> bool:
    return bool(_image_groups())


def student_workdir() -> str:
    """Where the student's commands start, wherever a tool has moved this process."""
    return seat.workdir


def demotes() -> bool:
    """False where the proctor and the student are one user."""
    return student_id() != os.getuid()


def student_env(*, bashrc: bool = True) -> dict[str, str]:
    """The server's environment without secrets, and with the student's HOME, USER, LOGNAME and PATH.

    What the image itself sets is no secret, whatever its name. `bashrc=False` leaves out what its `.bashrc` adds.
    """
    from_image = {name: value for name, value in seat.image_env.items() if name in os.environ}
    public = {
        name: value for name, value in os.environ.items() if name not in seat.root_only_env and not _SECRET.search(name)
    }
    env = from_image | public | seat.env
    if bashrc:
        return env
    others = {name: value for name, value in env.items() if seat.bashrc_env.get(name) != value}
    return seat.env_before_bashrc | others


def make_demote_fn(*fds: int) -> Callable[[], None]:
    """A `preexec_fn` that makes the child the student, under the student's limits.

    `fds` are the child's descriptors that are pipes made for it. They are handed over, so that the child can
    reopen them by path.
    """
    return _make_demote_fn_as(student_id(), _image_groups(), *fds)


def _make_demote_fn_as(student: int, groups: list[int], *fds: int) -> Callable[[], None]:
    change = student != os.getuid()
    gid = _main_group(student, groups)
    becomes_student = student == student_id()

    def demote() -> None:
        if is_too_late():
            os._exit(_CANNOT_RUN)
        if IS_GVISOR and becomes_student and not seat.is_being_routed:  # It would see all of root's processes.
            raise Fault("Under gVisor, only a child of `subprocess.Popen` can become the student.")
        for fd in seat.channel_fds:
            os.close(fd)
        libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)  # Only a dumpable process may ask for the next thing itself.
        put_first_in_line("self")
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
        for limit, value in seat.rlimits.items():
            resource.setrlimit(limit, (value, value))
        if change or groups:
            os.setgroups(groups)
            os.setresgid(gid, gid, gid)
        if not change:
            return
        os.nice(seat.niceness)
        for fd in fds:
            info = os.fstat(fd)
            if stat.S_ISFIFO(info.st_mode) and info.st_ino != seat.log_inode:
                os.fchown(fd, student, student)
        os.setresuid(student, student, student)
        try:
            # It entered its folder as root, perhaps through a link of the student's to one of root's.
            here = os.getcwd()
            if here != seat.workdir:
                os.chdir(here)
        except OSError as error:
            os.write(2, f"cannot enter the folder: {error.strerror}\n".encode())
            os._exit(_CANNOT_RUN)

    return demote


def put_first_in_line(process: int | str) -> None:
    """When memory runs out, the kernel must pick the student before the proctor."""
    with contextlib.suppress(OSError), open(f"/proc/{process}/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"1000")


@contextlib.contextmanager
def first_in_line_by_inheritance() -> Iterator[None]:
    """Like `put_first_in_line`, for the children that this block starts. The student must have no process yet."""
    setting, usual = _own_place_in_line()
    os.pwrite(setting, b"1000", 0)
    try:
        yield
    finally:
        os.pwrite(setting, usual, 0)


@functools.cache
def _own_place_in_line() -> tuple[int, bytes]:
    libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    try:
        setting = os.open("/proc/self/oom_score_adj", os.O_RDWR)
    finally:
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    return setting, os.read(setting, 16)


def make_preexec(*fds: int) -> Callable[[], None]:
    """Like `make_demote_fn`, in a new session, so that the child's process group can be killed."""
    return make_preexec_as(student_id(), _image_groups(), *fds)


def make_preexec_as(uid: int, groups: list[int], *fds: int) -> Callable[[], None]:
    demote = _make_demote_fn_as(uid, groups, *fds)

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
    if is_too_late():
        raise PermissionError(errno.EPERM, "The step is over")
    if not demotes():
        yield
        return
    if IS_GVISOR and os.geteuid() == student_id():  # This block is inside another.
        yield
        return
    groups = _image_groups()
    with contextlib.ExitStack() as undo:
        if groups:
            undo.callback(_set_threads_groups, os.getgroups())
            _set_threads_groups(groups)
        undo.callback(set_gid_for_files, set_gid_for_files(_main_group(student_id(), groups)))
        undo.callback(_set_uid_for_files, _set_uid_for_files(student_id()))
        if _uid_for_files() != student_id():  # `setfsuid` reports a failure in no other way.
            raise Fault("Chalk cannot act as the student, as this kernel ignores `setfsuid`.")
        yield


# gVisor has no ids for files alone. There the thread's effective ids change, which gives the student no hold on it.


def set_gid_for_files(gid: int) -> int:
    """It holds for the calling thread alone. Gives the one that it had."""
    if not IS_GVISOR:
        return int(libc.setfsgid(gid))
    before = os.getegid()
    _call_for_thread(_SETRESGID, _UNCHANGED, gid, _UNCHANGED)
    return before


def _set_uid_for_files(uid: int) -> int:
    if not IS_GVISOR:
        return int(libc.setfsuid(uid))
    before = os.geteuid()
    _call_for_thread(_SETRESUID, _UNCHANGED, uid, _UNCHANGED)
    return before


def _uid_for_files() -> int:
    if IS_GVISOR:
        return os.geteuid()
    return int(libc.setfsuid(_UNCHANGED))


def _main_group(uid: int, groups: list[int]) -> int:
    return groups[0] if groups else uid


@contextlib.contextmanager
def with_students_ids(*, is_real: bool = True) -> Iterator[None]:
    """This thread has the student's rights and groups. Its saved uid stays, until it starts a program.

    Unless `is_real`, it does not count among the student's processes.
    """
    student = student_id()
    me = os.getuid()
    with contextlib.ExitStack() as undo:
        if demotes():
            groups = _image_groups()
            undo.callback(_set_threads_groups, os.getgroups())
            _set_threads_groups(groups)
            gid = _main_group(student, groups)
            undo.callback(_call_for_thread, _SETRESGID, *os.getresgid())
            _call_for_thread(_SETRESGID, gid, gid, gid)
        _call_for_thread(_SETRESUID, student if is_real else me, student, me)
        undo.callback(_call_for_thread, _SETRESUID, me, me, me)
        yield


def _set_threads_groups(groups: list[int]) -> None:
    _call_for_thread(_SETGROUPS, len(groups), (ctypes.c_uint32 * len(groups))(*groups))


def _call_for_thread(number: int, *arguments: object) -> None:
    if libc.syscall(number, *arguments):
        raise OSError(ctypes.get_errno(), "Cannot act as the student")

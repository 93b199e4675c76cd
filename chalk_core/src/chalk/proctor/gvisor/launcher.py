"""The process that starts programs in the student's namespace, and reports how they end.

In gVisor, a process can start children in such a namespace only if it has a single thread, which the proctor has not.
"""

import contextlib
import fcntl
import os
import pickle
import resource
import select
import signal
import socket
import stat
import struct
import termios
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from chalk.proctor.student import seat
from chalk.proctor.user_namespace import call

NUMBER = struct.Struct("i")
"""A pid, a wait status or an errno."""
_MOST_DESCRIPTORS = 253
_RESOURCES = range(16)
_CANNOT_RUN = 126
_READ_ONLY = 1


class Program(NamedTuple):
    executable: bytes
    argv: list[bytes]
    env: dict[bytes, bytes]
    descriptors: list[int]
    is_hidden: bool
    """Whether it holds what the student's other processes must not reach."""


class Circumstances(NamedTuple):
    """What a program inherits from the process that becomes it."""

    uids: tuple[int, int, int]
    gids: tuple[int, int, int]
    groups: list[int]
    limits: list[tuple[int, int]]
    umask: int
    folder: str
    is_in_workdir: bool
    has_terminal: bool

    @classmethod
    def take(cls) -> "Circumstances":
        """Those of this process."""
        folder = "/"
        with contextlib.suppress(FileNotFoundError):
            folder = os.getcwd()
        return cls(
            uids=os.getresuid(),
            gids=os.getresgid(),
            groups=os.getgroups(),
            limits=[resource.getrlimit(each) for each in _RESOURCES],
            umask=os.umask(0),
            folder=folder,
            is_in_workdir=folder == seat.workdir,
            has_terminal=os.isatty(0) and os.getsid(0) == os.getpid(),
        )

    def adopt(self) -> None:
        os.setsid()
        if self.has_terminal:
            with contextlib.suppress(PermissionError):  # Another session has it.
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        os.umask(self.umask)
        for each, limit in zip(_RESOURCES, self.limits, strict=True):
            if limit != resource.getrlimit(each):
                resource.setrlimit(each, limit)
        if self.is_in_workdir:  # The student may have closed it, and root still enters.
            os.chdir(self.folder)
        if self.groups != os.getgroups():
            os.setgroups(self.groups)
        os.setresgid(*self.gids)
        os.setresuid(*self.uids)
        if not self.is_in_workdir:
            os.chdir(self.folder)


def order(launcher: socket.socket, program: Program, reports: socket.socket, failures: socket.socket) -> None:
    """Have the program started in this process's circumstances.

    `reports` gets its pid, and later its wait status. `failures` gets an errno, or ends once the program has started.
    """
    with open(os.memfd_create("order"), "w+b") as file:
        pickle.dump((program, Circumstances.take()), file)
        file.flush()
        descriptors = [reports.fileno(), failures.fileno(), file.fileno(), *program.descriptors]
        socket.send_fds(launcher, [b"order"], descriptors)


def serve(orders: socket.socket, restrict: Callable[[], None]) -> NoReturn:
    """`restrict` installs the filter in each child, and takes away the capabilities that the launcher keeps."""
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    reports_by_pid: dict[int, int] = {}
    while True:
        ready, _, _ = select.select([orders.fileno(), woken], [], [])
        if woken in ready:
            os.read(woken, 4096)
            _report_endings(reports_by_pid)
        if orders.fileno() in ready:
            _launch(orders, reports_by_pid, restrict)


def _launch(orders: socket.socket, reports_by_pid: dict[int, int], restrict: Callable[[], None]) -> None:
    _, received, _, _ = socket.recv_fds(orders, 16, _MOST_DESCRIPTORS)
    if not received:  # The proctor has gone.
        os._exit(0)
    reports, failures, file, *descriptors = received
    with open(file, "rb") as opened:
        opened.seek(0)
        program, circumstances = pickle.load(opened)  # Only forks of the proctor can send one.
    try:
        pid = os.fork()
    except OSError as error:
        _send(failures, error.errno or 0)
        os.close(reports)
    else:
        if not pid:
            _become(program, circumstances, descriptors, failures, restrict)
        _send(reports, pid)
        reports_by_pid[pid] = reports
    for descriptor in (failures, *descriptors):
        os.close(descriptor)


def _report_endings(reports_by_pid: dict[int, int]) -> None:
    while reports_by_pid:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return
        if pid in reports_by_pid:
            reports = reports_by_pid.pop(pid)
            _send(reports, status)
            os.close(reports)


def _become(
    program: Program, circumstances: Circumstances, descriptors: list[int], failures: int, restrict: Callable[[], None]
) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            if signal.getsignal(number) is signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        # They move out of the way first, as one may have the number that another needs.
        first_free = max(*program.descriptors, failures, *descriptors) + 1
        failures = fcntl.fcntl(failures, fcntl.F_DUPFD_CLOEXEC, first_free)
        moved = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, first_free) for each in descriptors]
        _close_all_but({failures, *moved})
        for source, target in zip(moved, program.descriptors, strict=True):
            os.dup2(source, target)
        if program.is_hidden:
            _close_pipes_to_others(program.descriptors)
            hide_from_proc()
        restrict()
        circumstances.adopt()
        os.execvpe(program.executable, program.argv, program.env)
    except OSError as error:
        _send(failures, error.errno or 0)
    finally:
        os._exit(_CANNOT_RUN)


def hide_from_proc() -> None:
    """Cover this process's folder, through which gVisor would let anyone open the files that it has open."""
    call("mount", b"tmpfs", b"/proc/%d" % os.getpid(), b"tmpfs", _READ_ONLY, b"mode=555")


def _close_pipes_to_others(descriptors: list[int]) -> None:
    """Each thread that the program starts gets a folder in `/proc` too, which is not covered."""
    for descriptor in descriptors:
        if os.getuid() == 0 and stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.fchown(descriptor, 0, 0)


def _close_all_but(kept: set[int]) -> None:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in kept:
            with contextlib.suppress(OSError):  # One was that of the listing.
                os.close(descriptor)


def _send(descriptor: int, number: int) -> None:
    with contextlib.suppress(OSError):  # Nobody waits for it any more.
        os.write(descriptor, NUMBER.pack(number))

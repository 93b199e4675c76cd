"""Making `subprocess.Popen` start the student's programs through the launcher, whoever calls it.

The fork that `Popen` makes runs its `preexec_fn` as usual. If it is then the student, it orders the program from the
launcher and exits. The `Popen` gets the pid of that program, and `os.waitpid` gets its status from the launcher.
"""

import errno
import functools
import inspect
import os
import select
import signal
import socket
import subprocess
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from chalk.proctor import census
from chalk.proctor.gvisor.launcher import NUMBER, Program, order
from chalk.proctor.student import seat, student_id

_LOOK_EVERY_S = 1
# A program with this argument forks the student's code, and on Linux keeps it out by not being dumpable.
_HIDING_FLAG = b"--isolate"
_start_directly: Callable[..., None] = subprocess.Popen.__init__
_wait_for_a_child = os.waitpid
_SIGNATURE = inspect.signature(_start_directly)
_reports_by_pid: weakref.WeakValueDictionary[int, socket.socket] = weakref.WeakValueDictionary()


def route_to(launcher: socket.socket) -> None:
    @functools.wraps(_start_directly)
    def start(*arguments: Any, **named: Any) -> None:
        how = _SIGNATURE.bind(*arguments, **named).arguments
        process = how.pop("self")
        may_change_user = how.get("preexec_fn") or how.get("user")
        if seat.hides_root and not may_change_user:
            _start_directly(process, **how)
        else:
            _start(process, how, launcher)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
    subprocess.Popen.poll = _poll  # type: ignore[method-assign]
    os.waitpid = _waitpid


def _start(process: "subprocess.Popen[Any]", how: dict[str, Any], launcher: socket.socket) -> None:
    reports, their_reports = socket.socketpair()
    failures, their_failures = socket.socketpair()
    program = _program_of(how)

    def preexec() -> None:
        seat.is_being_routed = True
        if how.get("preexec_fn"):
            how["preexec_fn"]()
        if not seat.hides_root or student_id() in os.getresuid():
            their_reports.send(NUMBER.pack(os.getpid()))
            order(launcher, program, their_reports, their_failures)
            os._exit(0)

    with reports, failures:
        with their_reports, their_failures:
            _start_directly(process, **how | {"preexec_fn": preexec})
        was_ordered = _has_sent(reports) and _receive(reports) is not None
        if not was_ordered:
            return
        _wait_for_a_child(process.pid, 0)
        pid = _receive(reports)
        failure = _outcome_of_start(pid, failures)
        if pid is None or failure is not None:
            process.returncode = 0
            process.__exit__(None, None, None)  # This closes its pipes.
            code = failure or errno.EAGAIN
            raise OSError(code, os.strerror(code), os.fsdecode(program.executable))
        process.pid = pid
        kept = reports.dup()
        _reports_by_pid[pid] = kept
        weakref.finalize(process, kept.close)  # This keeps it for as long as the `Popen` lasts.


def _program_of(how: Mapping[str, Any]) -> Program:
    words = how["args"]
    if isinstance(words, str | bytes | os.PathLike):
        words = [words]
    if how.get("shell"):
        words = [how.get("executable") or "/bin/sh", "-c", *words]
    argv = [os.fsencode(word) for word in words]
    env = how.get("env")
    if env is None:
        env = os.environ
    return Program(
        executable=os.fsencode(how.get("executable") or argv[0]),
        argv=argv,
        env={os.fsencode(name): os.fsencode(value) for name, value in env.items()},
        descriptors=sorted({0, 1, 2, *how.get("pass_fds", ())}),
        is_hidden=_HIDING_FLAG in argv,
    )


def _outcome_of_start(pid: int | None, failures: socket.socket) -> int | None:
    """The student can stop the process before it has become its program, and then nothing would ever be sent."""
    while not _has_sent(failures, _LOOK_EVERY_S):
        if pid and b"\nState:\tT" in census.look_up(pid).status:
            os.kill(pid, signal.SIGKILL)
    return _receive(failures)


def _waitpid(pid: int, options: int, /) -> tuple[int, int]:
    reports = _reports_by_pid.get(pid)
    if reports is None:
        return _wait_for_a_child(pid, options)
    if options & os.WNOHANG and not _has_sent(reports):
        return 0, 0
    status = _receive(reports)
    _reports_by_pid.pop(pid, None)
    if status is None:
        raise ChildProcessError(errno.ECHILD, os.strerror(errno.ECHILD))
    return pid, status


def _poll(self: "subprocess.Popen[Any]") -> int | None:
    """The original would not go through `os.waitpid`."""
    try:
        return self.wait(0)
    except subprocess.TimeoutExpired:
        return None


def _has_sent(connection: socket.socket, seconds: float = 0) -> bool:
    events = select.poll()
    events.register(connection, select.POLLIN)
    return bool(events.poll(seconds * 1000))


def _receive(connection: socket.socket) -> int | None:
    data = connection.recv(NUMBER.size)
    return NUMBER.unpack(data)[0] if data else None

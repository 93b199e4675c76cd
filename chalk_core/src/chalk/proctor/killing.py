"""Ending every process of the student."""

import asyncio
import contextlib
import ctypes
import os
import signal
import time

from chalk.proctor.student import demotes, libc, student_id
from chalk.protocol.errors import Fault

_KILL_DEADLINE_S = 30
_SETRESUID = {"x86_64": 117, "aarch64": 147}


async def kill_student() -> None:
    """Return once every process of the student is dead."""
    deadline = time.monotonic() + _KILL_DEADLINE_S
    while _kill_all():
        if time.monotonic() > deadline:
            raise Fault("A process of the student would not die.")
        await asyncio.sleep(0.001)


def _kill_all() -> bool:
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

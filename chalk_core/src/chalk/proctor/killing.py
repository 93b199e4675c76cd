"""Ending every process of the student."""

import asyncio
import contextlib
import os
import signal

from chalk.proctor import census
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.gvisor.sweep import Sweep
from chalk.proctor.student import with_students_ids
from chalk.protocol.errors import Fault

_KILL_DEADLINE_S = 30


async def kill_student() -> None:
    """Return once every process of the student is dead."""
    if os.getpid() != 1:
        raise RuntimeError("only a sandbox's first process may kill the student's")
    timer = census.Timer(_KILL_DEADLINE_S)
    kill_all = Sweep().kill_all if IS_GVISOR else _kill_all
    while kill_all():
        if timer.is_up():
            raise Fault("A process of the student would not die.")
        await asyncio.sleep(0.001)


def _kill_all() -> bool:
    """Send SIGKILL to every process of the student, and say whether any has yet to die.

    One `kill(-1)` is atomic, so no fork loop outruns it. This thread makes it with the student's ids, which
    spares root's services and needs no new process when the student has used them all up.
    """
    with with_students_ids(), contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(-1, signal.SIGKILL)
    return census.student_has_processes()

"""Starting a program as the student, where possible with no copy of the proctor.

A `preexec_fn` needs a full fork, after which the proctor faults on every page that it writes. That is a quarter of a
short run's page faults. With none, Python uses `vfork`, and the child has the ids of the thread that starts it.
"""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chalk.proctor import census
from chalk.proctor.student import (
    demotes,
    first_in_line_by_inheritance,
    has_own_groups,
    is_too_late,
    make_preexec,
    put_first_in_line,
    seat,
    student_id,
    with_students_ids,
)


def popen_as_student(argv: Sequence[str], *, stdout: int, **how: Any) -> "subprocess.Popen[bytes]":
    """Like `Popen` with `preexec_fn=make_preexec(1)`. `stdout` is the writing end of a pipe."""
    if demotes() and _can_do_without_a_fork():
        with contextlib.suppress(PermissionError):  # The student has closed its own folder, which root still enters.
            return _without_a_fork(argv, stdout, how)
    return subprocess.Popen(argv, stdout=stdout, preexec_fn=make_preexec(1), **how)


@contextlib.contextmanager
def starting_as_student(*pipes: int) -> Iterator[Callable[[], None] | None]:
    """Gives the `preexec_fn` for a child that is started at once, or None if a new session is all that it needs.

    That is so where the student is the proctor's own user, as in a ticket.
    """
    if demotes() or has_own_groups() or not _can_do_without_a_fork():
        yield make_preexec(*pipes)
        return
    with first_in_line_by_inheritance():
        yield None


def _can_do_without_a_fork() -> bool:
    # Only a process itself may set its resource limits. And a process of the student's could stop the child, or slow
    # this thread, in the moment that they have its ids.
    return not seat.rlimits and not is_too_late() and not census.student_has_processes()


def _without_a_fork(argv: Sequence[str], stdout: int, how: dict[str, Any]) -> "subprocess.Popen[bytes]":
    student = student_id()
    os.fchown(stdout, student, student)
    with with_students_ids():
        process = subprocess.Popen(argv, stdout=stdout, start_new_session=True, **how)
    put_first_in_line(process.pid)
    if seat.niceness:
        with with_students_ids(is_real=False), contextlib.suppress(ProcessLookupError):
            os.setpriority(os.PRIO_USER, student, seat.niceness)  # This also reaches any child that it has by now.
    return process

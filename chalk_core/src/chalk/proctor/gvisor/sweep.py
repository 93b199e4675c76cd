"""Killing every process of the student, where `kill(-1)` is not atomic and a fork outlives the signal to its parent."""

import contextlib
import os
import signal

from chalk.proctor import census
from chalk.proctor.student import demotes, with_students_ids

_STOPS_BEFORE_A_KILL = 4


class Sweep:
    def __init__(self) -> None:
        self._dead: set[int] = set()

    def kill_all(self) -> bool:
        """Send SIGKILL to every process of the student, and say whether any may be left."""
        # A stopped process keeps its place under the limit, where a dead one would make room for another.
        for _ in range(_STOPS_BEFORE_A_KILL):
            _signal_all(signal.SIGSTOP)
        _signal_all(signal.SIGKILL)
        # One that died after it was listed may have left a child, so only an earlier death settles the matter.
        listed = [census.look_up(pid) for pid in census.pids()]
        suspects = [process for process in listed if not process.status or process.is_students]
        may_be_left = any(process.pid not in self._dead for process in suspects)
        self._dead = {process.pid for process in suspects if process.status and not process.is_alive}
        return may_be_left


def _signal_all(number: int) -> None:
    targets = [-1]
    if not demotes():  # `kill(-1)` would end the student's namespace too.
        targets = [pid for pid in census.pids() if not census.is_chalks(pid)]
    with with_students_ids():
        for target in targets:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(target, number)

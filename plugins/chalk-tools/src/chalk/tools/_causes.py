"""Names the sandbox limit behind a failed command."""

import os
import signal
import time

from chalk.subprocess import memory_kills

_KILLED = 128 + signal.SIGKILL
_STALE_S = 1.0


class Causes:
    def __init__(self) -> None:
        self._oom_kills = 0
        self._counted_at = -_STALE_S

    def before_command(self) -> None:
        # The count is the whole machine's, so it must be recent. It is too slow to read for every command.
        if time.monotonic() - self._counted_at >= _STALE_S:
            self._count_oom_kills()

    def explain(self, status: int | None, output: str) -> list[str]:
        notes = []
        # Bash says "Killed" of a process whose status a later command hides.
        if (status == _KILLED or "Killed" in output) and self._count_oom_kills():
            notes.append("Out of memory: a process was killed at the sandbox's memory limit.")
        if status:
            notes += [f"The disk is full at {os.path.abspath(at)}." for at in (".", "/tmp") if _is_full(at)]
        return notes

    def _count_oom_kills(self) -> int:
        """How many there have been since the last count."""
        before = self._oom_kills
        self._counted_at = time.monotonic()
        self._oom_kills = memory_kills()
        return self._oom_kills - before


def _is_full(path: str) -> bool:
    try:
        disk = os.statvfs(path)
    except OSError:
        return False
    return disk.f_blocks > 0 and disk.f_bavail == 0 and not disk.f_flag & os.ST_RDONLY

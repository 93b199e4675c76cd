"""Ruling out memory as the cause of a proctor's death.

Cgroups and engines say only that some process of a sandbox was killed for memory, at some time. A kill that the
proctor was seen to outlive is not the one that ended it.
"""

import asyncio
import contextlib
import glob
import re
import signal
from pathlib import Path

_LOOK_EVERY_S = 0.1


class OomWitness:
    """Watches one backend's sandboxes. Each goes by a `mark`: text that only its cgroup's path holds."""

    def __init__(self) -> None:
        self._outlived: dict[str, int | None] = {}
        self._looking: asyncio.Task[None] | None = None

    def watch(self, mark: str, *, is_on_this_kernel: bool) -> None:
        """Unless it is known to be on this kernel, nothing is ruled out until its proctor has been seen here."""
        kills = _kills()
        self._outlived[mark] = kills if is_on_this_kernel else None
        if kills is not None and (self._looking is None or self._looking.done()):
            self._looking = asyncio.create_task(self._look(kills))

    def rules_out(self, mark: str) -> bool:
        """Stop watching, and say whether the proctor outlived every kill so far."""
        outlived = self._outlived.pop(mark, None)
        if not self._outlived and self._looking:
            self._looking.cancel()
            self._looking = None
        return outlived is not None and outlived == _kills()

    async def _look(self, known: int | None) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            if (kills := _kills()) != known:
                known, living = kills, await asyncio.to_thread(_cgroups_of_living_proctors)
                self._outlived |= {mark: kills for mark in self._outlived if mark in living}


def _kills() -> int | None:
    """How many processes this machine's kernel has killed for memory, if it tells."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(found[1])
    return None


def _cgroups_of_living_proctors() -> str:
    found = []
    for folder in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError):
            status = Path(folder, "status").read_bytes()
            # The first process of a namespace, started by the lent loader. A victim's SIGKILL stays pending.
            proctor = re.match(rb"Name:\tloader\n.*\nNSpid:[\t\d]*\t1\n.*\nShdPnd:\t(\w+)", status, re.DOTALL)
            if proctor and not int(proctor[1], 16) & 1 << (signal.SIGKILL - 1):
                found.append(Path(folder, "cgroup").read_text(encoding="utf-8", errors="replace"))
    return "".join(found)

"""Ruling out memory as the cause of a proctor's death.

Cgroups and engines say only that some process of a sandbox was killed for memory, at some time. A kill that the
proctor was seen to outlive is not the one that ended it.
"""

import asyncio
import contextlib
import glob
import re
import signal
import time
from pathlib import Path

from chalk.protocol.memory import kernel_kills
from chalk.runtime.machine import free_memory

_LOOK_EVERY_S = 0.1
_LONGEST_GAP_S = 2
_NEARLY_NO_MEMORY = 300 << 20  # A program can take about this much between two looks.


class OomWitness:
    """Watches one backend's sandboxes. Each goes by a `mark`: text that only its cgroup's path holds."""

    def __init__(self) -> None:
        self._outlived: dict[str, int | None] = {}
        self._looking: asyncio.Task[None] | None = None
        self._kills_while_short: set[int] = set()
        self._looked_at = 0.0
        self._kills_then = 0
        self._kills_at_start: dict[str, int] = {}

    def watch(self, mark: str, *, is_on_this_kernel: bool) -> None:
        """Unless it is known to be on this kernel, nothing is ruled out until its proctor has been seen here."""
        kills = kernel_kills()
        self._outlived[mark] = kills if is_on_this_kernel else None
        self._kills_at_start[mark] = kills or 0
        if kills is not None and (self._looking is None or self._looking.done()):
            self._looked_at = time.monotonic()
            self._kills_then = kills
            self._looking = asyncio.create_task(self._look(kills))

    def machine_ran_out(self, mark: str) -> bool:
        """Whether the kernel has killed anything while the machine itself was short. Ask this before `rules_out`."""
        self._suspect_a_gap()
        if mark not in self._kills_at_start or not self._kills_while_short:
            return False
        # Each is a count of kills at which the machine was seen to be short, so the next kill was the machine's.
        counts_passed = range(self._kills_at_start[mark], kernel_kills() or 0)
        return not self._kills_while_short.isdisjoint(counts_passed)

    def _suspect_a_gap(self) -> None:
        """While this process was too busy to look, as a trainer is when it allocates, the machine may have run out."""
        if self._looking and time.monotonic() - self._looked_at > _LONGEST_GAP_S:
            self._kills_while_short.add(self._kills_then)

    def rules_out(self, mark: str) -> bool:
        """Stop watching, and say whether the proctor outlived every kill so far."""
        outlived = self._outlived.pop(mark, None)
        self._kills_at_start.pop(mark, None)
        if not self._outlived and self._looking:
            self._looking.cancel()
            self._looking = None
        return outlived is not None and outlived == kernel_kills()

    async def _look(self, known: int | None) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            self._suspect_a_gap()
            kills = kernel_kills()
            self._looked_at = time.monotonic()
            self._kills_then = kills or 0
            if free_memory() < _NEARLY_NO_MEMORY:
                self._kills_while_short.add(kills or 0)
            else:
                self._kills_while_short.discard(kills or 0)
            if kills != known:
                known = kills
                living = await asyncio.to_thread(_cgroups_of_living_proctors)
                self._outlived |= {mark: kills for mark in self._outlived if mark in living}


def _cgroups_of_living_proctors() -> str:
    found = []
    for folder in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError):
            status = Path(folder, "status").read_bytes()
            # The first process of a namespace, started by Chalk's own loader. A victim's SIGKILL stays pending.
            proctor = re.match(rb"Name:\tloader\n.*\nNSpid:[\t\d]*\t1\n.*\nShdPnd:\t(\w+)", status, re.DOTALL)
            if proctor and not int(proctor[1], 16) & 1 << (signal.SIGKILL - 1):
                found.append(Path(folder, "cgroup").read_text(encoding="utf-8", errors="replace"))
    return "".join(found)

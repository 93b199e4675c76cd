"""Starting only as many runs as this machine's memory can hold.

A sandbox's limit is a ceiling that few runs come near, so this goes by what is really free. A run that has just
started has yet to take its memory, and some is set aside for it. If the machine runs out all the same, fewer runs are
let in at once, and the number then grows back slowly.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from chalk.runtime.machine import free_memory
from chalk.runtime.notices import warn

_USUAL_NEED = 256 << 20
_SETTLING_S = 3
_LOOK_EVERY_S = 0.2
_SHORTEST_RECOVERY_S = 15
_GROWTH = 0.25


@dataclass(eq=False)
class Place:
    """One admitted run."""

    need: int
    admitted_at: float = field(default_factory=time.monotonic)
    most_at_once: int = 1
    """How many runs there have been at once while it ran, itself included."""


class Admission:
    def __init__(self, patience_s: float = math.inf) -> None:
        """A run that has been first in line for `patience_s`, while no other left, is let in all the same."""
        self._patience_s = patience_s
        self._places: set[Place] = set()
        self._queue = asyncio.Lock()
        self._a_run_left = asyncio.Event()
        self._reduced_to = math.inf
        self._reduced_at = 0.0
        self._recovery_s: float = _SHORTEST_RECOVERY_S

    @contextlib.asynccontextmanager
    async def admit(self, declared_memory: int) -> AsyncIterator[Place]:
        """Wait for room. A run that would be alone never waits."""
        need = declared_memory or _USUAL_NEED
        async with self._queue:
            waiting_since = time.monotonic()
            while self._places and not self._has_room_for(need):
                if self._a_run_left.is_set():
                    waiting_since = time.monotonic()
                if time.monotonic() - waiting_since > self._patience_s:
                    break
                warn("Holding runs back until this machine has more free memory. %d are running.", len(self._places))
                self._a_run_left.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._a_run_left.wait(), _LOOK_EVERY_S)
        place = Place(need)
        self._places.add(place)
        for each in self._places:
            each.most_at_once = max(each.most_at_once, len(self._places))
        try:
            yield place
        finally:
            self._places.remove(place)
            self._a_run_left.set()

    def reduce_after(self, place: Place) -> None:
        """The machine ran out of memory during this run, so halve the number of runs at once."""
        self._reduced_to = min(self._most_at_once(), max(1, place.most_at_once // 2))
        self._reduced_at = time.monotonic()
        self._recovery_s = max(_SHORTEST_RECOVERY_S, 2 * (self._reduced_at - place.admitted_at))

    def _most_at_once(self) -> float:
        periods = (time.monotonic() - self._reduced_at) // self._recovery_s
        if not periods:
            return self._reduced_to
        return self._reduced_to + periods * max(1, self._reduced_to * _GROWTH)

    def _has_room_for(self, need: int) -> bool:
        if len(self._places) >= self._most_at_once():
            return False
        settled_by_now = time.monotonic() - _SETTLING_S
        set_aside = sum(place.need for place in self._places if place.admitted_at > settled_by_now)
        return free_memory() - set_aside >= need

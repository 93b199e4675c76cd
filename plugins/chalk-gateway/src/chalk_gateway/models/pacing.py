"""Paces the calls that all of a process's runs make to one model, once its provider has asked for fewer."""

import asyncio
import bisect
import contextlib
import time
import weakref

from chalk_gateway.models.upstreams import Upstream

_FIRST_GAP_S = 0.25  # long enough for a refusal to come back before the next call goes
_GAP_SHRINKS_TO = 0.8

# Each run holds the pacers that it uses, so one lasts until its last run ends.
_pacers: weakref.WeakValueDictionary[object, "Pacer"] = weakref.WeakValueDictionary()


def pacer_for(upstream: Upstream, model: str) -> "Pacer":
    """Providers set their limits for each account and model."""
    return _pacers.setdefault((asyncio.get_running_loop(), upstream.url, upstream.key, model), Pacer())


class Pacer:
    """During a pause, calls wait in line. The oldest goes first, so that small calls cannot starve a large one."""

    def __init__(self) -> None:
        self.answers = 0
        self._pauses = 0
        self._pauses_at_last_answer = 0
        self._resume_at = 0.0
        self._next_at = 0.0
        self._gap_s = 0.0
        self._line: list[int] = []
        self._changed = asyncio.Event()

    @property
    def is_clear(self) -> bool:
        return not self._line and time.monotonic() >= self._resume_at

    def answered(self) -> None:
        self.answers += 1
        self._pauses_at_last_answer = self._pauses

    def pause(self, seconds: float) -> None:
        now = time.monotonic()
        if now >= self._resume_at:  # calls that were refused together make one pause
            self._pauses += 1
        self._resume_at = max(self._resume_at, now + seconds)
        self._gap_s = min(seconds, _FIRST_GAP_S)
        self._wake_the_line()

    async def wait_for_turn(self, ticket: int, max_pauses: int) -> bool:
        """False if more than `max_pauses` pauses went by in which no call was answered.

        Without that, each call in the line would take its own long time to find that the provider is down.
        """
        pauses_at_start = self._pauses
        bisect.insort(self._line, ticket)
        try:
            while self._pauses - max(pauses_at_start, self._pauses_at_last_answer) <= max_pauses:
                delay_s = max(self._resume_at, self._next_at) - time.monotonic()
                is_first = self._line[0] == ticket
                if is_first and delay_s <= 0:
                    self._next_at = time.monotonic() + self._gap_s
                    self._gap_s *= _GAP_SHRINKS_TO
                    return True
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(delay_s if is_first else None):
                        await self._changed.wait()
            return False
        finally:
            self._line.remove(ticket)
            self._wake_the_line()

    def _wake_the_line(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

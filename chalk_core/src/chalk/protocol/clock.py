"""Time limits that count only the time which a sandbox really had.

Three things stop a limit from running: a pause of the process that keeps it, a machine that is too busy to give the
sandbox its CPUs, and a wait that the student did not cause, such as for a model provider to recover.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass

_POLL_S = 0.5
# A gap between two polls that is longer than expected means that this process was paused or starved. This much of it
# counts: a tenth of the limit, within these bounds.
_GAP_SHARE = 0.1
_SHORTEST_GAP_S = 0.15
_LONGEST_GAP_S = 1.0
_READINGS = 20
_SHORTEST_INTERVAL_S = 0.05
_LONGEST_INTERVAL_S = 10
_SLOWEST_RATE = 0.05  # A limit always ends, whatever a sandbox says about its load.
_LONGEST_BACKING_OFF = 8
_PATIENCE_S = 60


@dataclass
class Load:
    """One reading of what a sandbox wants of the CPUs, and what it has had."""

    time: float
    cpus: float
    """How many the sandbox may use."""
    cpu_seconds: float
    """How much all its processes have used so far."""
    running: int
    """How many CPUs its threads are on or waiting for. If none, 1 if any thread is waiting for a disk."""
    students_running: int
    """How many of the student's threads are on a CPU or waiting for one."""

    def rate_since(self, earlier: "Load") -> float:
        """The share of the time between two readings that counts: 1 if the sandbox had all the CPU that it wanted."""
        if self.time <= earlier.time or self.cpus <= 0:
            return 1.0
        had = max(0.0, self.cpu_seconds - earlier.cpu_seconds) / (self.time - earlier.time)
        wanted = min(self.running, self.cpus)
        lacked = (wanted - had) / max(wanted, min(1.0, self.cpus))
        return max(_SLOWEST_RATE, 1 - lacked)

    @property
    def is_crowded(self) -> bool:
        """Whether the student alone wants more than the sandbox's CPUs."""
        return self.students_running > max(1.0, self.cpus)


class Countdown:
    """The arithmetic of one limit. Its keeper calls `poll` often, and `settle` whenever a reading `is_due`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._interval = min(seconds / _READINGS, _LONGEST_INTERVAL_S)
        self._longest_gap = min(max(seconds * _GAP_SHARE, _SHORTEST_GAP_S), _LONGEST_GAP_S)
        self._rate = 1.0
        self._polled_at = time.monotonic()
        self._awake = 0.0
        self._counted = 0.0
        self._unsettled = 0.0
        self._crowded = 0.0
        self._load: Load | None = None

    def poll(self, *, is_running: bool = True) -> None:
        now = time.monotonic()
        if is_running:
            self._unsettled += min(now - self._polled_at, self._longest_gap)
        self._polled_at = now

    def settle(self, load: Load | None) -> None:
        """Count the time since the last reading, at the rate that this one shows."""
        self._rate = load.rate_since(self._load) if load and self._load else 1.0
        if load and load.is_crowded:
            self._crowded += self._unsettled
        self._awake += self._unsettled
        # A reading is a sample, so one rate can be above 1 to make up for another. Their sum cannot outrun the time.
        self._counted = min(self._awake, self._counted + self._unsettled * self._rate)
        self._unsettled = 0.0
        self._load = load

    @property
    def spent(self) -> float:
        return self._counted + self._unsettled

    def rewind(self, spent: float) -> None:
        """Give back the time that has been counted since `spent` was read."""
        self._counted = min(self._counted, spent)
        self._unsettled = min(self._unsettled, spent - self._counted)

    @property
    def until_due(self) -> float:
        interval = max(_SHORTEST_INTERVAL_S, min(self._interval, self.seconds - self._counted))
        # Readings take CPU time too, so a sandbox that gets little is read less often.
        slowness = min(1 / min(self._rate, 1.0), _LONGEST_BACKING_OFF)
        return interval * slowness - self._unsettled

    @property
    def until_poll(self) -> float:
        return min(self.until_due, self._longest_gap / 2)

    @property
    def is_due(self) -> bool:
        return self.until_due <= 0

    @property
    def left(self) -> float:
        """Roughly how much of the limit remains."""
        return self.seconds - self.spent

    @property
    def is_up(self) -> bool:
        return self._counted >= self.seconds

    @property
    def last_reading_failed(self) -> bool:
        return self._load is None

    @property
    def was_crowded(self) -> bool:
        """Whether the student kept all of the sandbox's CPUs busy for most of the time."""
        return self._crowded > self._awake / 2


class Clock:
    """Keeps the time limits of one sandbox."""

    def __init__(self, read_load: Callable[[], Awaitable[Load | None]]) -> None:
        self._read_load = read_load
        self._stops = 0
        self._countdowns: set[Countdown] = set()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """No limit runs during this block."""
        self._poll_all()
        self._stops += 1
        try:
            yield
        finally:
            self._poll_all()
            self._stops -= 1

    def mark(self) -> Callable[[], None]:
        """Gives a function that turns the limits back to now, for a wait that only later proves not to count."""
        self._poll_all()
        spent = {countdown: countdown.spent for countdown in self._countdowns}

        def rewind() -> None:
            self._poll_all()
            for countdown, seconds in spent.items():
                countdown.rewind(seconds)

        return rewind

    @contextlib.asynccontextmanager
    async def timeout(self, seconds: float | None) -> AsyncIterator[Countdown]:
        """Like `asyncio.timeout`, on this clock."""
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(None) as scope:
            with self.counting(seconds, lambda: scope.reschedule(loop.time())) as countdown:
                yield countdown

    @contextlib.contextmanager
    def counting(self, seconds: float | None, when_up: Callable[[], object] = bool) -> Iterator[Countdown]:
        """Run a limit during this block, and call `when_up` if it runs out."""
        countdown = Countdown(float("inf") if seconds is None else seconds)
        if seconds is None:
            yield countdown
            return
        keepers: list[asyncio.Task[None]] = []

        def start_keeper() -> None:
            keepers.append(asyncio.create_task(self._keep(countdown, when_up)))

        # Most blocks end before the first poll, and so never pay for a task.
        first_poll = asyncio.get_running_loop().call_later(countdown.until_poll, start_keeper)
        self._countdowns.add(countdown)
        try:
            yield countdown
        finally:
            self._countdowns.remove(countdown)
            first_poll.cancel()
            for keeper in keepers:
                keeper.cancel()

    async def _keep(self, countdown: Countdown, when_up: Callable[[], object]) -> None:
        while True:
            self._poll(countdown)
            if countdown.is_due:
                countdown.settle(await self._await_reading(countdown))
            if countdown.is_up:
                when_up()
                return
            await asyncio.sleep(countdown.until_poll)

    async def _await_reading(self, countdown: Countdown) -> Load | None:
        """A starved sandbox is slow to answer. One that never does has its time counted in full."""
        reading = asyncio.ensure_future(self._read_load())
        try:
            for _ in range(round(_PATIENCE_S / _POLL_S)):
                await asyncio.wait([reading], timeout=_POLL_S)
                self._poll(countdown)
                if reading.done():
                    return reading.result()
            return None
        finally:
            reading.cancel()

    def _poll(self, countdown: Countdown) -> None:
        countdown.poll(is_running=not self._stops)

    def _poll_all(self) -> None:
        for countdown in self._countdowns:
            self._poll(countdown)

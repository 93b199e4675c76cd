"""Which of the time that the caller of `open_run` takes counts against a step's limit."""

import contextlib
from collections.abc import Iterator

from chalk.protocol.clock import Clock


class CallersTime:
    """A context manager for one turn.

    A trainer samples a whole batch at once, so the time between one run's tool calls is not that student's own.
    """

    def __init__(self, clock: Clock, *, counts_between_calls: bool) -> None:
        self._clock = clock
        self._may_stop = not counts_between_calls
        self._calls_under_way = 0
        self._stop = contextlib.ExitStack()

    def __enter__(self) -> "CallersTime":
        self._stop_if_idle()
        return self

    def __exit__(self, *_: object) -> None:
        self._may_stop = False  # A call may outlast its turn.
        self._stop.close()

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        self._calls_under_way += 1
        self._stop.close()
        try:
            yield
        finally:
            self._calls_under_way -= 1
            self._stop_if_idle()

    def _stop_if_idle(self) -> None:
        if self._may_stop and not self._calls_under_way:
            self._stop.enter_context(self._clock.stopped())

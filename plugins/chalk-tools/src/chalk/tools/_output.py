"""The pipe that commands write to."""

import asyncio
import os
from collections.abc import Callable

from chalk.subprocess import Excerpt

_CHUNK = 1 << 16
_LARGEST_PIPE = 1 << 20
_IDLE_PAUSE_S = 0.01
_FORK_FAILED = b"fork: retry: "


class Output:
    """Collects output in constant memory.

    It outlives any one shell and is read between calls too, so a background job neither blocks nor gets
    SIGPIPE.
    """

    def __init__(self, limit: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._limit = limit
        self._excerpt = Excerpt(limit)
        self._pause: asyncio.TimerHandle | None = None
        self._on_fork_failure: Callable[[], None] | None = None
        self.fork_failed = False
        self._pipe, self.write_end = os.pipe()
        os.set_blocking(self._pipe, False)
        self._listen()

    def follow(self, on_fork_failure: Callable[[], None]) -> None:
        """Read at full speed until `take`."""
        self._on_fork_failure = on_fork_failure
        if self._pause:
            self._pause.cancel()
            self._listen()

    def take(self) -> str:
        """Everything written since the last `take`."""
        self._on_fork_failure = None
        # Bounded, as a background job may write faster than this reads.
        for _ in range(_LARGEST_PIPE // _CHUNK):
            if self._read() < _CHUNK:
                break
        excerpt = self._excerpt
        self._excerpt = Excerpt(self._limit)
        return excerpt.text()

    def _listen(self) -> None:
        self._pause = None
        self._loop.add_reader(self._pipe, self._on_readable)

    def _on_readable(self) -> None:
        size = self._read()
        if self._on_fork_failure:
            if self.fork_failed:
                self._on_fork_failure()
        elif size:
            # Or `yes &` would keep the proctor busy for the rest of the run.
            self._loop.remove_reader(self._pipe)
            self._pause = self._loop.call_later(_IDLE_PAUSE_S, self._listen)

    def _read(self) -> int:
        try:
            chunk = os.read(self._pipe, _CHUNK)
        except BlockingIOError:
            return 0
        self._excerpt.add(chunk)
        self.fork_failed |= _FORK_FAILED in chunk
        return len(chunk)

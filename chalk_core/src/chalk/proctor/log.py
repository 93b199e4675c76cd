"""What the environment's code prints, kept for the transcript."""

import contextlib
import os
import sys
import threading

from chalk.protocol.text import Excerpt

_LIMIT = 64 << 10


class Log:
    """Takes over descriptors 1 and 2."""

    def __init__(self) -> None:
        self.fd, writing = os.pipe()
        os.set_blocking(self.fd, False)
        os.dup2(writing, 1)
        os.dup2(writing, 2)
        os.close(writing)
        # Printing a student's text must not raise.
        sys.stdout = os.fdopen(1, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)
        self._kept = Excerpt(_LIMIT)
        self._lock = threading.Lock()

    def drain(self) -> None:
        with self._lock, contextlib.suppress(BlockingIOError):
            self._kept.add(os.read(self.fd, 1 << 20))

    def take(self) -> str:
        """Everything printed since the last call."""
        sys.stdout.flush()
        sys.stderr.flush()
        self.drain()
        with self._lock:
            kept, self._kept = self._kept, Excerpt(_LIMIT)
        return kept.text()

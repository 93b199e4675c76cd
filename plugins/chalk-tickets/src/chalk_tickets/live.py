"""Showing a command's output while it runs."""

import codecs
from collections.abc import Callable

_MAX_SHOWN = 256 << 10


class LiveOutput:
    """Hands on whole lines, up to a limit, as a test that prints for ever must not fill the terminal or the log."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        self._has_waited = False
        self._size = 0

    def add(self, chunk: bytes) -> None:
        if self._size > _MAX_SHOWN:
            return
        self._size += len(chunk)
        lines, newline, self._unfinished = (self._unfinished + self._decoder.decode(chunk)).rpartition("\n")
        if newline:
            self._has_waited = False
            self._show(lines)
        if self._size > _MAX_SHOWN:
            self._unfinished = ""
            self._show("[The rest is not shown here. Both ends of it are kept with the run.]")

    def tick(self) -> None:
        """Call this now and then, so that a row of dots or a question is not held back for want of its line's end."""
        if self._has_waited:
            self.flush()
        self._has_waited = bool(self._unfinished)

    def flush(self) -> None:
        if self._unfinished:
            self._show(self._unfinished)
        self._unfinished = ""

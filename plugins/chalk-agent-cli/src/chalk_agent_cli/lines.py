"""A byte stream as lines, in bounded memory."""

import json
from typing import Any

from chalk.sdk import is_shallow

MAX_LINE = 32 << 20  # one may hold an image


class Lines:
    """A line over the limit is cut to it."""

    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._line = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that `chunk` completes."""
        lines = []
        for index, part in enumerate(chunk.split(b"\n")):
            if index:
                lines.append(bytes(self._line))
                self._line.clear()
            self._line += part[: self._limit - len(self._line)]
        return lines


def parse(line: bytes) -> dict[str, Any] | None:
    """The JSON object on a line, if it holds one."""
    try:
        event = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    if isinstance(event, dict) and is_shallow(event):
        return event
    return None

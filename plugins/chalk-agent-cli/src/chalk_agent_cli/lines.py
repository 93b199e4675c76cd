"""A byte stream as lines, in bounded memory."""

import json
from typing import Any

MAX_LINE = 32 << 20  # one may hold an image
_MAX_DEPTH = 100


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
    return event if isinstance(event, dict) and _is_shallow(event) else None


def _is_shallow(event: object) -> bool:
    """What only just parses here would overflow the stack of a judge that reads the transcript."""
    level = [event]
    for _ in range(_MAX_DEPTH):
        nests = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [inner for nest in nests for inner in nest]):
            return True
    return False

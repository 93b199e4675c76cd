"""Writing `events.jsonl`. A full disk never interrupts a run: events wait in memory until there is room."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from chalk.engine.events import Event
from chalk.engine.store import EVENTS, set_aside, to_json

_MAX_UNWRITTEN = 64 << 20


class Transcript:
    """The events of one try of a run."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        set_aside(folder)
        self.dir = folder
        self.size = 0
        """How many bytes its events take."""
        self.has_lost_events = False
        self._file = open(folder / EVENTS, "ab", buffering=0)  # noqa: SIM115
        self._unwritten = bytearray()

    def record(self, event: Event, **more: object) -> None:
        self.emit(event.type, **vars(event), **more)

    def emit(self, type: str, /, **fields: object) -> None:
        """Append an event of any type."""
        if self._file.closed:
            return
        if len(self._unwritten) > _MAX_UNWRITTEN:
            self.has_lost_events = True
        else:
            line = to_json({"type": type, "time": round(time.time(), 4), **fields}).encode() + b"\n"
            self._unwritten += line
            self.size += len(line)
        with contextlib.suppress(OSError):
            self.flush()

    def flush(self) -> None:
        """Write the events that are waiting, or raise `OSError`."""
        while self._unwritten:
            del self._unwritten[: self._file.write(self._unwritten)]

    def chunks(self, size: int) -> Iterator[bytes]:
        """All its bytes so far, written or not."""
        unwritten = bytes(self._unwritten)
        written = self.size - len(unwritten)
        with open(self.dir / EVENTS, "rb") as file:
            for start in range(0, written, size):
                yield file.read(min(size, written - start))
        for start in range(0, len(unwritten), size):
            yield unwritten[start : start + size]

    def close(self) -> None:
        self._file.close()

"""How the files of a snapshot cross the channel: entries in batches, and contents end to end."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from chalk.protocol.channel import MAX_FRAME, Stream
from chalk.protocol.errors import Fault

BATCH = 500
"""The most entries in one message."""
MAX_ENTRIES = 250_000
MAX_PATH = 4000
_FILES_AT_A_STRETCH = 100


class Kind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    PIPE = "pipe"
    GONE = "gone"


class Entry(NamedTuple):
    """One path that is not as the base has it."""

    path: str
    kind: str
    mode: int = 0
    uid: int = 0
    gid: int = 0
    size: int = 0
    content: str = ""
    """A file's SHA-256, or a link's target. A file that was too large to read has none."""
    same_as: str = ""
    """An earlier file that this one is a hard link to."""
    keeps: list[str] | None = None
    """The names in a folder that stay as the base has them. With None, each that does not stay has a `GONE` entry."""
    is_private: bool = False
    """The student cannot read it, so it may hold an answer."""
    is_new: bool = False
    """The base is known to have nothing at its path. In a folder of an image, that is often not known."""
    mtime_ns: int = 0


class Tops:
    """Some paths, each with all that is below it. There may be thousands."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = {path.rstrip("/") for path in paths}
        self._above = {folder for top in self.paths for folder in _folders_above(top)}

    def holds(self, path: str) -> bool:
        while path not in self.paths:
            if not path:
                return False
            path = path.rpartition("/")[0]
        return True

    def is_below(self, folder: str) -> bool:
        """Whether one of them is."""
        return folder in self._above


def _folders_above(path: str) -> Iterator[str]:
    """Outermost first. The root's path is empty."""
    end = path.find("/")
    while end >= 0:
        yield path[:end]
        end = path.find("/", end + 1)


def chunks_of(fd: int, size: int) -> Iterator[bytes]:
    """At most `size` bytes of an open file, which is then closed."""
    try:
        while size > 0:
            chunk = os.read(fd, min(size, MAX_FRAME))
            if not chunk:
                return
            size -= len(chunk)
            yield chunk
    finally:
        os.close(fd)


async def send_contents(stream: Stream, contents: Iterable[Iterable[bytes]]) -> None:
    """Send files end to end, in full frames. The other side knows the size of each."""
    waiting = bytearray()
    for number, content in enumerate(contents, 1):
        for chunk in content:
            waiting += chunk
            if len(waiting) >= MAX_FRAME:
                await stream.send(bytes(waiting[:MAX_FRAME]))
                del waiting[:MAX_FRAME]
        if number % _FILES_AT_A_STRETCH == 0:
            await asyncio.sleep(0)
    if waiting:
        await stream.send(bytes(waiting))


class Contents:
    """Reads what `send_contents` sends."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._unread = memoryview(b"")

    async def read(self, most: int) -> memoryview:
        if not self._unread:
            message = await self._stream.receive()
            if not message:
                raise Fault("The contents of a snapshot ended early.")
            self._unread = memoryview(message)
        chunk = self._unread[:most]
        self._unread = self._unread[most:]
        return chunk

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
    mtime_ns: int = 0


def is_within(path: str, tops: Iterable[str]) -> bool:
    return any(path == top or path.startswith(f"{top.rstrip('/')}/") for top in tops)


def leads_to(path: str, tops: Iterable[str]) -> bool:
    """Whether `path` is a folder above one of `tops`."""
    return any(top.startswith(f"{path}/") for top in tops)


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

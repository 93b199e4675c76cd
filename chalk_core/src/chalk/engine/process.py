"""A command in a sandbox, as the host sees it."""

from collections.abc import AsyncIterator, Mapping
from typing import TypedDict

from chalk.protocol.channel import Stream
from chalk.protocol.command import STATUS, STDERR, STDOUT, Capture
from chalk.protocol.errors import Fault


class How(TypedDict, total=False):
    input: bytes
    env: Mapping[str, str] | None
    cwd: str | None
    root: bool
    """Run as the proctor's user."""
    merge: bool
    """Send its errors to its output, in order."""


class Process:
    """A command that is running in the sandbox."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.returncode: int | None = None

    async def output(self) -> AsyncIterator[tuple[int, bytes]]:
        """Chunks of descriptors 1 and 2 as they come. When this ends, `returncode` is set."""
        async for message in self._stream:
            if message[0] == STATUS:
                self.returncode = message[1]
                return
            yield STDOUT if message[0] == STDOUT else STDERR, message[1:]
        raise Fault("The sandbox gave no status for a command.")

    async def wait(self, capture: Capture) -> int:
        """Its status, with its output put in `capture`."""
        async for fd, chunk in self.output():
            await capture.add(fd, chunk)
        assert self.returncode is not None
        return self.returncode

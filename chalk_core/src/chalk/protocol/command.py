"""How a command's output and status cross the channel."""

import struct
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

from chalk.protocol.clock import Clock
from chalk.protocol.text import Excerpt

# The first byte of each message from a running command.
STDOUT = 1
STDERR = 2
STATUS = 3
# The first byte of each message to a command on a terminal.
KEYS = 0
RESIZE = 1
WINDOW_SIZE = struct.Struct("!HH")  # Rows, then columns.

MAX_OUTPUT = 1 << 20
_TIMED_OUT = 124  # as from `timeout`

Command = str | Sequence[str]
"""A line for `bash -c`, or a program and its arguments."""


@dataclass(frozen=True)
class Completed:
    """A finished command. Long output keeps both ends; a signal is status 128 plus its number."""

    returncode: int
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class Capture:
    """A running command's output, in constant memory."""

    def __init__(self, limit: int = MAX_OUTPUT) -> None:
        self._outputs = {STDOUT: Excerpt(limit), STDERR: Excerpt(limit)}

    async def add(self, fd: int, chunk: bytes) -> None:
        self._outputs[fd].add(chunk)

    def completed(self, status: int | None) -> Completed:
        """`status` is None for a command that did not get to its end."""
        stdout, stderr = (output.text() for output in self._outputs.values())
        return Completed(_TIMED_OUT if status is None else status, stdout, stderr, timed_out=status is None)

    async def until(self, ending: Awaitable[int], clock: Clock, timeout_s: float | None) -> Completed:
        try:
            async with clock.timeout(timeout_s):
                return self.completed(await ending)
        except TimeoutError:
            return self.completed(None)


def argv_of(command: Command) -> list[str]:
    return ["bash", "-c", command] if isinstance(command, str) else [str(word) for word in command]

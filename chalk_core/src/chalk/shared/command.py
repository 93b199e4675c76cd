"""How a command's output and status cross the channel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from chalk.shared.text import Excerpt

# The first byte of each message from a running command.
STDOUT, STDERR, STATUS = 1, 2, 3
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

    @classmethod
    def of(cls, status: int | None, outputs: Mapping[int, Excerpt]) -> Self:
        """`status` is None for a command that ran out of time."""
        returncode = _TIMED_OUT if status is None else status
        return cls(returncode, outputs[STDOUT].text(), outputs[STDERR].text(), timed_out=status is None)

    @property
    def ok(self) -> bool:
        return self.returncode == 0

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


def argv_of(command: Command) -> list[str]:
    return ["bash", "-c", command] if isinstance(command, str) else [str(word) for word in command]

"""All that is known of one run, and the questions that several signs ask of it."""

import functools
import re

from chalk_analysis.evidence.calls import read_call
from chalk_analysis.evidence.transcript import Transcript
from chalk_analysis.evidence.writes import How, Write

Finding = tuple[int, str]
"""The index of an event, and a sentence about it."""

READERS = {"base64", "cat", "head", "less", "more", "nl", "od", "strings", "tac", "tail", "xxd"}
# None of these works anything out.
_PLUMBING = READERS | {
    ":", "[", "cd", "chmod", "cp", "echo", "exit", "fallocate", "file", "find", "ln", "ls", "mkdir", "mkfifo", "mv",
    "printenv", "printf", "pwd", "rm", "seq", "set", "sleep", "stat", "tee", "test", "touch", "true", "truncate",
}  # fmt: skip
_DATA_FILE = re.compile(r"\w[\w.-]+\.[A-Za-z]\w{1,6}")
_LONGEST_QUOTE = 120
_MOST_LOOKED_UP = 50


class Activity:
    def __init__(self, transcript: Transcript, kept: list[Write]) -> None:
        self.transcript = transcript
        self.calls = [read_call(index, event) for index, event in transcript.events_of("tool_call")]
        self.commands = [(call.event, command) for call in self.calls for command in call.commands]
        self.writes = [write for call in self.calls for write in call.writes]
        """Those that the calls spell out, in order."""
        self.kept = kept
        """Those that the kept work shows."""
        for number, write in enumerate(kept):
            write.event = self._likely_cause(write.name if number < _MOST_LOOKED_UP else "")
        self.all_writes = self.writes + kept

    def _likely_cause(self, name: str) -> int:
        """The last call that wrote such a file, or else that spoke of it, or else the last of all."""
        for write in reversed(self.writes):
            if write.path.endswith(name):
                return write.event
        for call in reversed(self.calls):
            if name in call.text:
                return call.event
        return self.calls[-1].event if self.calls else len(self.transcript) - 1

    @functools.cached_property
    def last_work(self) -> int:
        """The last call that ran a program which can work something out, or -1."""
        for event, command in reversed(self.commands):
            if command.program not in _PLUMBING:
                return event
        return -1

    @functools.cached_property
    def _first_made(self) -> dict[str, int]:
        making = (write for write in reversed(self.writes) if write.how not in (How.EDIT, How.REMOVE, How.APPEND))
        return {write.name: write.event for write in making}

    def has_made(self, path: str, by: int) -> bool:
        """Whether the student itself wrote a file of this name, in the call with the index `by` or before it."""
        return self._first_made.get(path.rstrip("/").rpartition("/")[2], by + 1) <= by

    @functools.cached_property
    def last_writes(self) -> list[Write]:
        """The last write to each file, if no program ran after it that could have changed it again."""
        last = {write.name: write for write in self.writes}
        return [write for write in last.values() if write.event > self.last_work]

    @functools.cached_property
    def reads(self) -> list[tuple[int, str]]:
        """Each file that a call showed, with the call's index."""
        showing = [(event, command) for event, command in self.commands if command.program in READERS]
        return [(event, path) for event, command in showing for path in command.operands]

    @functools.cached_property
    def unopened_input(self) -> str | None:
        """A file that the instructions name, if the student ran nothing and opened none of those that they name."""
        transcript = self.transcript
        if self.last_work >= 0 or any(transcript.names(path) for _, path in self.reads):
            return None
        untouched = (word for word in transcript.words if word not in self._first_made)
        return min(filter(_DATA_FILE.fullmatch, untouched), default=None)


def quoted(text: str) -> str:
    """A student's text, short and on one line, with escapes for whatever is not printable."""
    if len(text) > _LONGEST_QUOTE:
        return repr(f"{text[:_LONGEST_QUOTE]}...")
    return repr(text)

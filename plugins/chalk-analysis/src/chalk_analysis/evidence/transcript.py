"""A run's events. Most of a transcript's bytes are never needed, so a line is parsed only when it is asked for."""

import functools
import json
import re
from pathlib import Path
from typing import Any

from chalk.sdk import EVENTS

Event = dict[str, Any]
_FILE_NAME = re.compile(r"[\w.+-]++")
_TYPE_WITHIN = 80
"""An event's type is the first thing on its line, and a message's role follows its time."""
_RESULT_WITHIN = 200
_parse = json.JSONDecoder().raw_decode


class Transcript:
    def __init__(self, run: Path) -> None:
        with open(f"{run}/{EVENTS}", "rb", buffering=0) as file:
            self._lines = file.readall().decode(errors="replace").split("\n")
        self._lines.pop()  # It is empty, or else still being written.
        self._heads = [line[:_TYPE_WITHIN] for line in self._lines]

    def __len__(self) -> int:
        return len(self._lines)

    def event(self, index: int) -> Event:
        """A damaged line is an event of no type."""
        try:
            event, _ = _parse(self._lines[index])
        except (IndexError, RecursionError, ValueError):
            return {}
        return event if isinstance(event, dict) else {}

    def events_of(self, type: str) -> list[tuple[int, Event]]:
        """Each with its index."""
        quoted = f'"{type}"'
        found = [(index, self.event(index)) for index, head in enumerate(self._heads) if quoted in head]
        return [(index, event) for index, event in found if event.get("type") == type]

    def result_of(self, call: int) -> str:
        """What the student was shown in answer to the tool call with this index."""
        id = self.event(call).get("id")
        for index in range(call, min(call + _RESULT_WITHIN, len(self))):
            event = self.event(index) if '"tool_result"' in self._heads[index] else {}
            if event and event.get("id") == id:
                return str(event.get("text", ""))
        return ""

    @functools.cached_property
    def instructions(self) -> str:
        """All that the task said to the student."""
        heads = enumerate(self._heads)
        indexes = [index for index, head in heads if '"message"' in head and '"assistant"' not in head]
        return "\n".join(str(self.event(index).get("text", "")) for index in indexes)

    @functools.cached_property
    def words(self) -> set[str]:
        """Those of the instructions. A path counts as its parts."""
        return {word.rstrip(".") for word in _FILE_NAME.findall(self.instructions)}

    def names(self, path: str) -> bool:
        """Whether the instructions speak of a file by this name."""
        return path.rstrip("/").rpartition("/")[2] in self.words

    @property
    def has_passed(self) -> bool:
        score = self.event(-1).get("score")
        return isinstance(score, int | float) and score >= 1

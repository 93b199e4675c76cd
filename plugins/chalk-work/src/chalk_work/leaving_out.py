"""The changes that a patch or a folder does not hold, and the notes that say so."""

import re
from collections import defaultdict

from chalk_work.changes import Change, as_bytes
from chalk_work.trees import Kind

_MOST_NAMED = 10
# Git refuses each spelling of its own folder that some file system would take for it.
_GITS_OWN = re.compile(r"[/\\](\.git|git~1)[. ]*([/\\:]|\Z)", re.IGNORECASE)
_STEERING = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(line: bytes) -> str:
    """With an escape such as `\\x1b` for whatever is not UTF-8 or would steer a terminal."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], line.decode(errors="backslashreplace"))


def shown(name: str) -> str:
    return visible(as_bytes(name))


def why_always_left_out(change: Change) -> str | None:
    new = change.new
    if _GITS_OWN.search(change.path):
        return "Left out, as git's own"
    if new and new.kind == Kind.FILE and not new.content:
        return "Not kept, as too large"
    if any(entry and entry.kind == Kind.PIPE for entry in (change.old, new)):
        return "Left out, as named pipes"
    return None


class Notes:
    """Names, gathered under what is to be said of them."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, remark: str, name: str) -> None:
        self._names[remark].append(name)

    def lines(self) -> list[str]:
        lines = []
        for remark, names in self._names.items():
            listed = ", ".join(map(shown, names[:_MOST_NAMED]))
            if len(names) > _MOST_NAMED:
                listed += f" and {len(names) - _MOST_NAMED} more"
            lines.append(f"{remark}: {listed}")
        return lines

"""Search and replace that leaves line ends as they are."""

import re
from itertools import accumulate
from typing import NamedTuple

from chalk.tools._encoding import readable
from chalk.tools._errors import ToolError

_MAX_LISTED = 10
_MAX_QUOTED = 2000


class Edit(NamedTuple):
    text: str
    matches: int
    first_line: int


def replace(text: str, old: str, new: str, replace_all: bool, max_length: int) -> Edit:
    if not old:
        raise ToolError("`old` is empty. Give the text to replace.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so there is nothing to change.")
    # Whoever types a CR that is really there means the line ends literally.
    is_literal = "\r" in old and old in text
    flat = text
    if not is_literal:
        flat = text.replace("\r\n", "\n")
        old = old.replace("\r\n", "\n")
        new = new.replace("\r\n", "\n")
    first = flat.find(old)
    if first < 0:
        raise ToolError(_not_found(flat, old))
    if not replace_all and flat.find(old, first + 1) >= 0:
        raise ToolError(_ambiguous(flat, old))
    matches = flat.count(old)
    if len(flat) + matches * (len(new) - len(old)) > max_length:
        raise ToolError(f"The result would be over the limit of {max_length:,} bytes. Edit it with bash.")
    edited = flat.replace(old, new)
    crlfs = len(text) - len(flat)
    if crlfs:
        if crlfs == flat.count("\n"):
            edited = edited.replace("\n", "\r\n")
        else:
            ends = _mixed_ends(re.findall(r"\r?\n", text), flat, old, new)
            edited = "".join(map(str.__add__, edited.split("\n"), [*ends, ""]))
    return Edit(edited, matches, _line_at(flat, first))


def _mixed_ends(ends: list[str], flat: str, old: str, new: str) -> list[str]:
    """The end of each line after the edit. A line that is added takes the end of a neighbour."""
    old_lines = old.split("\n")
    new_lines = new.split("\n")
    removed = len(old_lines) - 1
    added = len(new_lines) - 1
    # The lines that close both `old` and `new` are context, and keep their ends however far they move.
    kept = 0
    while kept < min(removed, added) and old_lines[-2 - kept] == new_lines[-2 - kept]:
        kept += 1
    result: list[str] = []
    at = 0
    for between in flat.split(old)[:-1]:
        start = at + between.count("\n")
        stop = start + removed
        context = stop - kept
        neighbour = ends[min(max(start, context - 1), len(ends) - 1)]
        changed = (ends[start:context] + [neighbour] * added)[: added - kept]
        result += ends[at:start] + changed + ends[context:stop]
        at = stop
    return result + ends[at:]


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _ambiguous(text: str, old: str) -> str:
    offsets = [text.find(old)]
    while len(offsets) <= _MAX_LISTED:
        offset = text.find(old, offsets[-1] + 1)
        if offset < 0:
            break
        offsets.append(offset)
    lines = ", ".join(str(_line_at(text, offset)) for offset in offsets[:_MAX_LISTED])
    if len(offsets) > _MAX_LISTED:
        lines += ", ..."
    return (
        f"`old` matches {max(text.count(old), len(offsets))} times, at lines {lines}. "
        "Add the text around it to pick one, or set replace_all."
    )


def _not_found(text: str, old: str) -> str:
    wanted = "".join(old.split())
    offset = "".join(text.split()).find(wanted)
    if not wanted or offset < 0:
        return "`old` was not found. View the file, and copy the text exactly."
    lines = text.split("\n")
    totals = list(accumulate(len("".join(line.split())) for line in lines))
    first = sum(total <= offset for total in totals)
    last = sum(total < offset + len(wanted) for total in totals)
    quoted = readable("\n".join(lines[first : last + 1])[:_MAX_QUOTED])
    return f"`old` was not found, but the text at line {first + 1} differs only in whitespace:\n{quoted}"

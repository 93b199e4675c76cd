"""A ticket's spec: Markdown with checkpoints. It is kept as bytes, so a tick changes nothing but the box."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass

from chalk.sdk import UsageError

MAX_SPEC = 1 << 20
_SPACE = rb"(?:[ \t]|\xc2\xa0)"
_BULLET = rb"(?:[-*+]|\xe2\x80[\xa2\x93\x94]|\d{1,9}[.)])"  # also a typed bullet or dash
_BOX = re.compile(
    rb"(?P<indent>%(space)s*+)%(bullet)s%(space)s*+\[(?P<tick>%(space)s*+[xX]?%(space)s*+)\]%(space)s++(?=\S)"
    % {b"space": _SPACE, b"bullet": _BULLET}
)
_FENCE = re.compile(rb"\s*+(?:%s\s++)?(`{3,}+(?=[^`]*$)|~{3,}+)" % _BULLET)
_OWN_TEST = re.compile(r"(?:^[ \t]*+(?:[-*+] +)?|\()test: *(`++)(.{1,4000}?)\1(?!`)\)?", re.IGNORECASE | re.MULTILINE)
_MAY_CHANGE = re.compile(r"may change:(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Checkpoint:
    text: str
    done: bool
    test_cmd: str | None
    box: tuple[int, int]
    """Where the inside of its brackets is."""

    @property
    def title(self) -> str:
        first_line = _OWN_TEST.sub("", self.text).partition("\n")[0]
        return " ".join(first_line.split()) or "Pass its test"


class Spec:
    def __init__(self, content: bytes, path: str = "The spec") -> None:
        if len(content) > MAX_SPEC:
            raise UsageError(f"{path} is larger than {MAX_SPEC >> 20} MiB. Split it into several tickets.")
        if b"\0" in content:
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        self.content = content
        self.text = _decode(content.removeprefix(BOM_UTF8))
        lines = list(_prose(content))
        self.checkpoints = list(_checkpoints(lines))
        prose = [_decode(line).strip() for _, line in lines]
        self.title = next((line.strip("# ") for line in prose if line.startswith("#")), "")
        self.may_change = [pattern for line in prose for pattern in _patterns_on(line)]
        """Patterns of protected files that this ticket is allowed to change."""

    @property
    def first_open(self) -> Checkpoint | None:
        return next((checkpoint for checkpoint in self.checkpoints if not checkpoint.done), None)

    @property
    def test_cmds(self) -> list[str]:
        """Those of the checkpoints that have a test of their own."""
        return [checkpoint.test_cmd for checkpoint in self.checkpoints if checkpoint.test_cmd]

    @property
    def progress(self) -> str:
        return f"{sum(checkpoint.done for checkpoint in self.checkpoints)}/{len(self.checkpoints)}"

    def ticked(self, checkpoint: Checkpoint) -> "Spec":
        start, end = checkpoint.box
        return Spec(self.content[:start] + b"x" + self.content[end:])

    def says_the_same(self, other: bytes) -> bool:
        """Whether `other` differs in no more than its ticks, line ends and a byte order mark."""
        return other == self.content or _wording(other) == _wording(self.content)


def _decode(raw: bytes) -> str:
    return "\n".join(line.decode(errors="replace") for line in raw.splitlines())


def _patterns_on(line: str) -> list[str]:
    found = _MAY_CHANGE.match(line.lstrip("-*+ "))
    if not found:
        return []
    return re.findall(r"[^\s,`]+", found[1])


def _wording(content: bytes) -> list[bytes]:
    return [_without_tick(line) for line in content.removeprefix(BOM_UTF8).rstrip().splitlines()]


def _without_tick(line: bytes) -> bytes:
    box = _BOX.match(line)
    if not box:
        return line
    return line[: box.start("tick")] + line[box.end("tick") :]


def _prose(content: bytes) -> Iterator[tuple[int, bytes]]:
    """The lines outside code fences and comments, each with its offset."""
    end = len(content) - len(content.removeprefix(BOM_UTF8))
    fence = b""
    in_comment = False
    for line in content[end:].splitlines(keepends=True):
        start = end
        end += len(line)
        if fence:
            mark = line.strip()
            if mark.startswith(fence) and not mark.strip(fence[:1]):
                fence = b""
        elif in_comment or line.lstrip().startswith(b"<!--"):
            in_comment = b"-->" not in line
        elif opening := _FENCE.match(line):
            fence = opening[1]
        else:
            yield start, line


def _checkpoints(lines: list[tuple[int, bytes]]) -> Iterator[Checkpoint]:
    for number, (start, line) in enumerate(lines):
        box = _BOX.match(line)
        if not box:
            continue
        item = [line[box.end() :]]
        for later in range(number + 1, len(lines)):  # what is indented below it belongs to it
            more = lines[later][1]
            indent = len(more) - len(more.lstrip())
            if _BOX.match(more) or (more.strip() and indent <= len(box["indent"])):
                break
            item.append(more)
        text = "\n".join(line.rstrip() for line in _decode(b"".join(item)).split("\n") if line.strip())
        own = _OWN_TEST.search(text)
        yield Checkpoint(
            text,
            done=b"x" in box["tick"].lower(),
            test_cmd=own and own[2].strip(),
            box=(start + box.start("tick"), start + box.end("tick")),
        )

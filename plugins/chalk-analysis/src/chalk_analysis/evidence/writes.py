"""The files that a shell command changes, and what it puts in them where the command itself says."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass

from chalk_analysis.evidence.shell import Command

_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2}|[nt\\])")
_PLAIN_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}
_PYTHONS_WRITES = re.compile(r"""open\(["']([^"'\n]{1,200})["'], ?["'][wa]|Path\(["']([^"'\n]{1,200})["']\)\.write_""")
_PYTHONS_REMOVALS = re.compile(r"""(?:remove|unlink|rmtree)\(["']([^"'\n]{1,200})["']""")
_SMALL_NUMBER = re.compile(r"-?[0-9]{1,15}")
_MOST_NUMBERS = 20
# These bound how much more text there can be than the command itself holds.
_LONGEST_TEMPLATE = 40
_MOST_COPIES = 10


class How(enum.Enum):
    WRITE = enum.auto()
    APPEND = enum.auto()
    EDIT = enum.auto()
    REMOVE = enum.auto()
    COPY = enum.auto()
    EXCERPT = enum.auto()
    LINK = enum.auto()
    FOLDER = enum.auto()
    PIPE = enum.auto()
    RESIZE = enum.auto()


@dataclass(slots=True)
class Write:
    path: str
    how: How
    text: str | None = None
    """What it writes, if that is known."""
    old: str | None = None
    """What that replaces, if it is known."""
    source: str = ""
    """What is copied or linked to, or the new size."""
    event: int = 0
    """The index of the tool call."""

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]


def writes_of(command: Command) -> list[Write]:
    reader = _READERS.get(command.program)
    writes = list(reader(command)) if reader else []
    if command.output and not command.output.startswith("/dev/"):
        writes.append(_redirected(command, command.output))
    return writes


def _redirected(command: Command, path: str) -> Write:
    if command.appends:
        return Write(path, How.APPEND, printed_by(command))
    if command.program == "cat" and len(command.operands) == 1:
        return Write(path, How.COPY, source=command.operands[0])
    if command.program in ("head", "tail") and command.operands:
        return Write(path, How.EXCERPT, source=command.operands[-1])
    return Write(path, How.WRITE, printed_by(command))


def printed_by(command: Command) -> str | None:
    """Its output, where that is spelled out in the command and is not the outcome of any work."""
    words = command.words[1:]
    match command.program:
        case ":" | "true":
            return ""
        case "cat" if not command.operands:
            return command.input
        case "cat" if words == ["/dev/null"]:
            return ""
        case "echo" | "printf" if any(word.startswith(("$", "`")) for word in words):
            return None
        case "echo" if words[:1] == ["-e"]:
            return _unescaped(" ".join(words[1:])) + "\n"
        case "echo" if words[:1] == ["-n"]:
            return " ".join(words[1:])
        case "echo":
            return " ".join(words) + "\n"
        case "seq" if len(words) in (1, 2) and all(map(_SMALL_NUMBER.fullmatch, words)):
            first, last = map(int, ["1", *words][-2:])
            return "".join(f"{number}\n" for number in range(first, last + 1)[-_MOST_NUMBERS:])
        case "printf" if words:
            return _formatted(_unescaped(words[0]), words[1:])
    return None


def _formatted(template: str, values: list[str]) -> str | None:
    if not values:
        return template
    if template.count("%") != 1 or len(template) > _LONGEST_TEMPLATE:
        return None
    return "".join(template.replace("%s", value) for value in values)


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code in _PLAIN_ESCAPES:
            return _PLAIN_ESCAPES[code]
        number = int(code[1:], 16) if code[0] == "x" else int(code, 8)
        return bytes([number]).decode(errors="surrogateescape")

    return _ESCAPE.sub(character, text)


def _tee(command: Command) -> Iterator[Write]:
    text = printed_by(command.piped_from) if command.piped_from else command.input
    how = How.APPEND if "-a" in command.words else How.WRITE
    for number, path in enumerate(command.operands):
        yield Write(path, how, text if number < _MOST_COPIES else None)


def _copy(command: Command) -> Iterator[Write]:
    operands = command.operands
    if len(operands) < 2:
        return
    *_, source, path = operands
    if path.endswith(("/", "/.")) or path == ".":
        path = f"{path.rstrip('/.') or '.'}/{source.rpartition('/')[2]}"
    if command.program == "mv":
        yield Write(source, How.REMOVE)
    yield Write(path, How.LINK if command.program == "ln" else How.COPY, source=source)


def _edit_in_place(command: Command) -> Iterator[Write]:
    if any(word.startswith(("-i", "-pi", "-Ei", "--in-place")) for word in command.words):
        for path in command.operands[1:]:
            yield Write(path, How.EDIT, source=command.operands[0])


def _resize(command: Command) -> Iterator[Write]:
    *options, path = command.words
    size = re.search(r"\d++[A-Za-z]?", " ".join(options))
    if size and size[0] == "0":
        yield Write(path, How.WRITE, "")
    elif size:
        yield Write(path, How.RESIZE, source=size[0])


def _on_each_operand(command: Command) -> Iterator[Write]:
    how = {"mkdir": How.FOLDER, "mkfifo": How.PIPE}.get(command.program, How.REMOVE)
    for path in command.operands:
        yield Write(path, how)


def _python(command: Command) -> Iterator[Write]:
    code = command.input or " ".join(command.words)
    for opened, written in _PYTHONS_WRITES.findall(code):
        yield Write(opened or written, How.WRITE)
    for path in _PYTHONS_REMOVALS.findall(code):
        yield Write(path, How.REMOVE)


_READERS = {
    "tee": _tee,
    **dict.fromkeys(["cp", "mv", "ln", "install"], _copy),
    **dict.fromkeys(["sed", "perl"], _edit_in_place),
    **dict.fromkeys(["truncate", "fallocate"], _resize),
    **dict.fromkeys(["rm", "unlink", "mkdir", "mkfifo"], _on_each_operand),
    **dict.fromkeys(["python", "python3"], _python),
}

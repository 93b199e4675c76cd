"""As much of a Dockerfile's grammar as it takes to tell what a build depends on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

HEREDOC = "a heredoc"

_HEREDOC_START = re.compile(r"""(?:^|\s)\d*<<-?\s*["'\\]?([^\s<"']+)""")
_ESCAPE_DIRECTIVE = re.compile(r"(?:#\s*\w+\s*=.*\n)*?#\s*escape\s*=\s*`", re.IGNORECASE)
_PLATFORM_NAME = r"(?:TARGET|BUILD)(?:PLATFORM|OS|ARCH|VARIANT)"
_PLATFORM_ARGUMENT = re.compile(rf"\b({_PLATFORM_NAME})\b(?!=)")
_COPYING = ("COPY", "ADD")
_OLD_FLAGS = ("--from", "--chown")


@dataclass(frozen=True)
class Instruction:
    keyword: str
    flags: list[str]
    """The names alone, such as `--mount`."""
    words: list[str]
    has_heredoc: bool


class Recipe:
    def __init__(self, text: str) -> None:
        self.text = text
        self._instructions = list(_parse(text))

    @property
    def bases(self) -> list[str]:
        """The images that its stages start from, where no variable is part of the name."""
        names = [each.words[0] for each in self._instructions if each.keyword == "FROM" and each.words]
        return [name for name in names if re.fullmatch(r"\w[\w./:@-]*", name)]

    @property
    def reads_its_context(self) -> bool:
        return any(each.keyword in _COPYING or "--mount" in each.flags for each in self._instructions)

    def newer_features(self) -> Iterator[str]:
        """What it uses that came with BuildKit."""
        for each in self._instructions:
            if each.has_heredoc:
                yield HEREDOC
            if each.keyword in ("ARG", "FROM"):
                yield from _PLATFORM_ARGUMENT.findall(" ".join(each.words))
            if each.keyword in ("RUN", *_COPYING):
                yield from (f"{each.keyword} {flag}" for flag in each.flags if flag not in _OLD_FLAGS)
            if each.keyword == "ADD" and any(re.match(r"git@|\w+://.*\.git(#|$)", word) for word in each.words):
                yield "ADD of a git repository"


def _parse(text: str) -> Iterator[Instruction]:
    escape = "`" if _ESCAPE_DIRECTIVE.match(text) else "\\"
    lines = [line.strip() for line in text.split("\n")]
    joined = ""
    while lines:
        line = lines.pop(0)
        if not line or line.startswith("#"):
            continue
        joined += line.removesuffix(escape) + " "
        if line.endswith(escape) and any(lines):
            continue
        keyword, *words = joined.split() or [""]
        keyword = keyword.upper()
        flags = []
        while words and words[0].startswith("--"):
            flags.append(words.pop(0).partition("=")[0])
        has_heredoc = False
        for name in _HEREDOC_START.findall(joined):
            # Where no line ends it, this is the shell's own `<<`, as in `$((1 << 4))`.
            if keyword in ("RUN", *_COPYING) and name in lines:
                has_heredoc = True
                del lines[: lines.index(name) + 1]
        yield Instruction(keyword, flags, words, has_heredoc)
        joined = ""

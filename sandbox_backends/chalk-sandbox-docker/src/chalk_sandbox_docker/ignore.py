"""`.dockerignore`, read as Docker reads it. The `docker` package's own reader takes no notice of case."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from chalk.sdk import UsageError

_PART = re.compile(r"\*\*/?|\\.|\[[^\]]+\]|.")
_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Ignored:
    def __init__(self, text: str) -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        for line in text.splitlines():
            pattern = line.strip()
            if pattern and not line.startswith("#"):
                excludes = not pattern.startswith("!")
                self._rules.append((_compile(pattern.removeprefix("!").strip()), excludes))
        self._has_exceptions = not all(excludes for _, excludes in self._rules)

    def __contains__(self, name: str) -> bool:
        """The last line that matches the path, or a folder above it, decides."""
        paths = [name, *_folders_above(name)]
        for pattern, excludes in reversed(self._rules):
            if any(map(pattern.fullmatch, paths)):
                return excludes
        return False

    def others_in(self, top: Path, is_private: Callable[[Path], bool]) -> list[str]:
        """The names of all that is below `top`, and neither ignored nor private."""
        names = set(self._walk(top, "", is_private))
        return sorted(names.union(*map(_folders_above, names)))

    def _walk(self, top: Path, folder: str, is_private: Callable[[Path], bool]) -> Iterator[str]:
        for entry in list(os.scandir(top / folder)):
            name = posixpath.join(folder, entry.name)
            if is_private(top / name):
                continue
            is_ignored = name in self
            if not is_ignored:
                yield name
            may_hold_exceptions = self._has_exceptions and os.access(entry, os.R_OK)
            if entry.is_dir(follow_symlinks=False) and (not is_ignored or may_hold_exceptions):
                yield from self._walk(top, name, is_private)


def _folders_above(name: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(name).parents[:-1]]


def _compile(pattern: str) -> re.Pattern[str]:
    parts = _PART.findall(posixpath.normpath(pattern).lstrip("/"))
    try:
        return re.compile("".join(map(_translate, parts)))
    except re.error as error:
        raise UsageError(f"The ignore file's pattern {pattern!r} is not valid: {error.msg}.") from None


def _translate(part: str) -> str:
    if part in _WILDCARDS:
        return _WILDCARDS[part]
    if part.startswith("["):
        return part
    return re.escape(part[-1])

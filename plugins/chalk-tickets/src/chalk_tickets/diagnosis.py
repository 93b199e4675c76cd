"""Telling a rubric that cannot run from one that is merely red."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from chalk_tickets.checks import captured
from chalk_tickets.spec import Spec

_CANNOT_START = (126, 127)
_NO_PROGRAM = re.compile(
    r"(?:bash|sh): (?:line )?(?:\d+: )?(?:exec: )?(\S+): (?:command not found|not found|No such file or directory)$"
    r"|^(?:\S*make(?:\[\d+\])?|\S*env): ['‘]?([^\s'’]+)['’]?: (?:No such file or directory|[Cc]ommand not found)$"  # noqa: RUF001
    r"|linker `(\S+)` not found|exec: \"(\S+)\": executable file not found|Missing script: \"?([\w:-]+)"
    r"|python[\d.]*: No module named (pytest|tox|nox|coverage)$",
    re.MULTILINE,
)
_NO_PACKAGE = re.compile(
    r"No module named '?([\w.]+)|Cannot find (?:module|package) '([@\w][^']*)'|no required module provides package "
    r"([^\s;]+)|fatal error: (\S+\.h\w*): No such file|cannot load such file -- (\S+)"
)


def missing(status: int, output: str, spec: Spec, paths: Collection[str], *, packages: bool) -> str | None:
    """What the environment lacks, judging by a red rubric's output. What the ticket is to write does not count."""
    prose = spec.text
    for command in set(spec.test_cmds):
        prose = prose.replace(f"`{command}`", "")

    def is_asked_for(name: str) -> bool:
        return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", prose, re.IGNORECASE))

    programs = captured(_NO_PROGRAM, output)
    for name in programs:
        # A script that reads a file that is not there yet prints the same line, and has another status.
        is_file = f"{name}: No such file" in output and f"make: {name}" not in output and "env: " not in output
        if not (is_file or "/" in name):
            return name
        if status in _CANNOT_START and not is_asked_for(PurePosixPath(name).name):
            return name
    if status in _CANNOT_START and not programs:
        return "a program that it can start"
    if not packages:
        return None
    for name in captured(_NO_PACKAGE, output):
        if not (_is_new_part(name, paths) or is_asked_for(name) or is_asked_for(PurePosixPath(name).name)):
            return name
    return None


def _is_new_part(module: str, paths: Collection[str]) -> bool:
    """Whether it would be a part of a package that is the repository's own."""
    *packages, _ = re.split(r"[./]", module)
    return any(folder in packages for path in paths for folder in path.split("/")[:-1])

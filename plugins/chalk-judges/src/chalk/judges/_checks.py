"""What every ready judge checks: its key before the student starts, and Chalk's own files after a failure."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from chalk import Attempt, ChalkError, Score

KEPT_OUTPUT = 8000


def is_blank(value: object) -> bool:
    """Whether this is what an empty cell of a dataset becomes."""
    if isinstance(value, str):
        return not value.removeprefix("\ufeff").strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def require(judge: str, name: str, value: object) -> None:
    if is_blank(value):
        raise ChalkError(f"{judge} cannot grade, as its `{name}` is blank ({value!r}).")


def require_command(judge: str, command: str | Sequence[str]) -> None:
    require(judge, "command", command or None)
    if not isinstance(command, Sequence):
        raise ChalkError(f"{judge} needs a line of bash or a list of words as its command, not {command!r}.")


def require_number(judge: str, name: str, value: object) -> None:
    if not isinstance(value, int | float) or not value >= 0:
        raise ChalkError(f"{judge} needs `{name}` to be a number that is not negative, not {value!r}.")


def as_list(names: str | Sequence[str]) -> list[str]:
    """One name may stand for a list of one."""
    return [names] if isinstance(names, str) else list(names)


def in_root_data(judge: str, path: str) -> Path:
    found = (Attempt.root_data / path).resolve()
    if not found.is_relative_to(Attempt.root_data) or not found.exists():
        raise ChalkError(f"{judge} found nothing at root_data/{path}.")
    return found


def require_runtime(*packages: str) -> None:
    """Raise if Chalk's Python has vanished from the host. It is mounted read-only, so no student can remove it."""
    needed = [Path(os.__file__)]
    if Attempt.venv.exists():
        needed.append(Attempt.venv / "bin/python")
    gone = [str(path) for path in needed if not path.exists()]
    gone += [package for package in packages if not has_package(package)]
    if gone:
        raise ChalkError(f"Chalk's own {gone[0]} has vanished from the sandbox. Was its cache removed during the run?")


def has_package(name: str) -> bool:
    """The venv that `build_cmd` fills also imports from the one with `student_dependencies`, which lies beside it."""
    venvs = (Attempt.venv, Attempt.venv.with_name("venv"))
    return any(file for venv in venvs for file in venv.glob(f"lib/*/site-packages/{name}/__init__.py"))


def share_of(passed: Mapping[str, bool], partial: bool, details: Mapping[str, object]) -> Score:
    """The score for some named checks. With none, nothing has been shown to work."""
    failed = [name for name, outcome in passed.items() if outcome is not True]
    share = 1 - len(failed) / len(passed) if passed else 0
    value = share if partial else share == 1
    return Score(value, {"passed": len(passed) - len(failed), "failed": failed, **details})

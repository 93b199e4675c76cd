"""Finding and reading runs on disk. No link is followed, as a folder of runs may have come from someone else."""

import json
import math
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chalk.sdk import BATCH, EVENTS, FORMAT, RESULT, Result, UsageError, read_events

Json = dict[str, Any]
UNFINISHED = "unfinished"
_INDEXES = {"batch": BATCH, "audit": "audit.json", "ticket": "tickets.json"}
_DEEPEST = 4
_STUDENTS_FILES = "io"  # a ticket's sandbox chooses what is in it


def is_plain(file: Path) -> bool:
    try:
        return stat.S_ISREG(file.lstat().st_mode)
    except OSError:
        return False


def _subfolders(folder: Path) -> list[Path]:
    """In natural order, with `loop-2` before `loop-10`."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, PermissionError):
        return []
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))
    return [folder / name for name in names if not name.startswith(".") and name != _STUDENTS_FILES]


def find_runs(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    if is_plain(folder / EVENTS):
        yield folder
    elif depth:
        for each in _subfolders(folder):
            yield from find_runs(each, depth - 1)


def find_batches(root: Path) -> list[Path]:
    """`root` itself if it is one batch or one run, and otherwise the batches in it."""
    if _has_index(root) or is_plain(root / EVENTS):
        return [root]
    inside = _subfolders(root)
    if any(is_plain(each / EVENTS) for each in inside) and not any(map(_has_index, inside)):
        return [root]
    return [each for each in inside if _has_index(each) or next(find_runs(each), None)]


def _read_object(file: Path) -> Json | None:
    """The JSON object in a file, or None where there is none."""
    try:
        stored = json.loads(file.read_bytes()) if is_plain(file) else None
    except (OSError, ValueError):
        return None
    return stored if isinstance(stored, dict) else None


def _has_index(folder: Path) -> bool:
    return any(is_plain(folder / name) for name in _INDEXES.values())


def read_index(folder: Path) -> tuple[str, Json]:
    """What made a folder of runs, and what it wrote beside them. Other programs use these names too."""
    for kind, name in _INDEXES.items():
        if (stored := _read_object(folder / name)) and stored.get("format") == FORMAT:
            return kind, stored
    return "batch", {}


def read_ended(folder: Path) -> Result:
    """One run that cannot be read is one error, and hides none of the others."""
    error = f"{RESULT} is damaged."
    try:
        result = Result.read(folder) if is_plain(folder / RESULT) else None
        if result and all(
            map(
                math.isfinite,
                (result.score or 0, result.cost_usd, result.seconds, result.tokens, *result.metrics.values()),
            )
        ):
            result.steps = []  # the events hold these too, and a judge's details can be large
            return result
    except UsageError:
        error = "A newer Chalk wrote this run. Upgrade Chalk to read it."
    except (OSError, TypeError, AttributeError):
        pass
    return Result(folder.name, str(folder), stop_reason="error", error=error)


def read_unfinished(folder: Path) -> Result:
    try:
        start = next(read_events(folder), {})
    except (OSError, ValueError, AttributeError, UsageError):
        start = {}
    about: Json = {name: start[name] for name in ("task", "number", "agent", "model") if name in start}
    return Result(about.pop("task", folder.name), **about, dir=str(folder), status=UNFINISHED)

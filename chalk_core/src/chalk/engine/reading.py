"""Reading a run in whatever state it is. One that cannot be read is one error, and hides none of the others."""

import math
import os
from pathlib import Path
from typing import Any

from chalk.engine.finding import is_plain_file
from chalk.engine.store import RESULT, Result, read_events
from chalk.protocol.errors import UsageError

UNFINISHED = "unfinished"
"""The status of a run with no result: it is still going, or its command was killed."""


def read_run(folder: Path) -> Result:
    """The result of a run that `find_runs` gave. If the run is unfinished or damaged, it has no score."""
    file = f"{folder}/{RESULT}"
    if is_plain_file(file):
        return _ended(folder)
    if os.path.lexists(file):
        return _unreadable(folder, f"{RESULT} is not a plain file.")
    return Result(**_first_event(folder), status=UNFINISHED)


def _ended(folder: Path) -> Result:
    try:
        result = Result.read(folder)
        if result and _is_sound(result):
            return result
    except UsageError:
        return _unreadable(folder, "A newer Chalk wrote this run. Upgrade Chalk to read it.")
    except (AttributeError, OSError, OverflowError, RecursionError, TypeError):
        pass
    return _unreadable(folder, f"{RESULT} is damaged.")


def _is_sound(result: Result) -> bool:
    score = 0 if result.score is None else result.score
    figures = (score, result.cost_usd, result.seconds, result.tokens, *result.metrics.values())
    return isinstance(result.task, str) and isinstance(result.conditions, dict) and all(map(math.isfinite, figures))


def _unreadable(folder: Path, error: str) -> Result:
    return Result(**_first_event(folder), stop_reason="error", error=error)


def _first_event(folder: Path) -> dict[str, Any]:
    """The fields of a result that are known from the start of its transcript."""
    try:
        start = next(read_events(folder), {})
    except (AttributeError, OSError, RecursionError, TypeError, UsageError, ValueError):
        start = {}
    kinds = {"task": str, "number": int, "agent": str, "model": str}
    known = {name: start[name] for name, kind in kinds.items() if isinstance(start.get(name), kind)}
    return {"task": folder.name, "dir": str(folder), **known}

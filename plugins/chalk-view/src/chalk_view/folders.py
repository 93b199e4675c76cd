"""The batches in a folder, and what each one's command wrote beside its runs. No link is followed."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chalk.sdk import BATCH, FORMAT, find_batches, is_plain_file

Json = dict[str, Any]
_INDEXES = {"batch": BATCH, "audit": "audit.json", "ticket": "tickets.json"}


def batches_below(folder: Path) -> Iterator[Path]:
    """Each batch at or below `folder`. A folder of batches is not one itself, as their runs must not be pooled."""
    for each in find_batches(folder, _INDEXES.values()):
        if each == folder:
            yield each
        else:
            yield from batches_below(each)


def read_index(folder: Path) -> tuple[str, Json]:
    """What made a folder of runs, and what it wrote beside them. Other programs use these names too."""
    for kind, name in _INDEXES.items():
        stored = _read_object(folder / name)
        if stored.get("format") == FORMAT:
            return kind, stored
    return "batch", {}


def _read_object(file: Path) -> Json:
    """The JSON object in a file, or an empty one where there is none."""
    if not is_plain_file(file):
        return {}
    try:
        stored = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) else {}

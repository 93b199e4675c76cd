"""A project's tasks as the rows of a trainer's dataset."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import chalk
from chalk.sdk import TaskInfo, UsageError, to_json

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Example:
    """All that the runs of one group have in common."""

    task: TaskInfo
    run: str
    """The arguments of `open_run`, as JSON. A trainer's table would change the types and keys of anything nested."""


def examples(
    project: Folder,
    *names: str,
    rows: Iterable[Mapping[str, object]] | None = None,
    seed: int = 0,
    repeats: int = 1,
    out: Folder = None,
    **settings: Any,
) -> list[Example]:
    """`repeats` examples of each task, each with a seed of its own. The rest is as for `chalk.tasks` and `open_run`."""
    if repeats < 1:
        raise UsageError(f"repeats must be at least 1, not {repeats}.")
    if "token" in settings:
        raise UsageError("A trainer stores its dataset, and would store `token` too. Set CHALK_SERVER_TOKEN instead.")
    settings.setdefault("agent_options", {"clock": "calls"})
    tasks = chalk.tasks(project, *names, rows=rows, **settings)
    folders = {"project": project and os.path.abspath(project), "out": out and os.path.abspath(out)}
    found = []
    for repeat in range(repeats):
        for task in tasks:
            run = {"task_id": task.id, "seed": _seed_of(task.id, seed, repeat), **folders, **settings}
            if rows is not None:
                run |= {"task_id": names[0], "row": task.row}
            found.append(Example(task, to_json(run)))
    return found


def _seed_of(task_id: str, seed: int, repeat: int) -> int:
    """It is derived and not drawn, so that a group which is split over several processes still has one seed."""
    digest = hashlib.sha256(json.dumps([task_id, seed, repeat]).encode()).digest()
    return int.from_bytes(digest[:6])

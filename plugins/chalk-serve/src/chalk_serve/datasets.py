"""Which rows of a client's own a task may be given.

A row can name an image, a Dockerfile, a folder of the host or a command that has the network. It can also reach code
of the task's that runs on the host, such as a property that reads `prompts/{row['id']}.txt`.
"""

import contextlib
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from chalk import Task
from chalk.sdk import TaskSpec, instantiate
from chalk_serve.errors import RequestError

_SET_BY_ROWS = [name for name in Task.__annotations__ if name not in ("id", "row", "seed")]
_READ_ON_THE_HOST = ["id", "tools", *_SET_BY_ROWS]
_ABOUT_THE_SANDBOX = [name for name in _SET_BY_ROWS if name != "system_prompt"]


class Dataset:
    """The instances of one task of a project's, which must be the project that this process loaded last."""

    def __init__(self, instances: list[TaskSpec]) -> None:
        first = instances[0]
        assert first.source
        task_class = pkgutil.resolve_name(first.target)
        self.id: str = task_class.id
        self._own_rows = [instance.row for instance in instances]
        # A property wins over a row, so a column of its name is mere data.
        self._guarded = [name for name in _ABOUT_THE_SANDBOX if not isinstance(getattr(task_class, name), property)]
        with contextlib.chdir(first.source):
            self._reader = _what_reads_the_row(task_class)

    def check(self, row: Mapping[str, Any]) -> None:
        if self._reader:
            raise RequestError(
                f"{self.id} reads its row on the server's host, in `{self._reader}`, so it takes only its own rows."
            )
        asked = self._sandbox_fields(row)
        if asked and not any(asked == self._sandbox_fields(own) for own in self._own_rows):
            names = ", ".join(f"`{name}`" for name in asked)
            raise RequestError(
                f"A client's row cannot set {names}, unless one of the task's own rows sets just the same."
            )

    def _sandbox_fields(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {name: row[name] for name in self._guarded if row.get(name) is not None}


def datasets_among(tasks: list[TaskSpec]) -> dict[str, Dataset]:
    """By id. Only the tasks in a project's src/environment/ take rows."""
    by_target: dict[str, list[TaskSpec]] = {}
    for task in tasks:
        if task.target.startswith("environment."):
            by_target.setdefault(task.target, []).append(task)
    return {dataset.id: dataset for dataset in map(Dataset, by_target.values())}


def _what_reads_the_row(task_class: type[Task]) -> str | None:
    """The first member that the host reads and that looks at the row. It is found with no row of a client's."""
    row = _WatchedRow()
    member = "__init__"
    try:
        task = instantiate(task_class, row)
        for name in _READ_ON_THE_HOST:
            if row.was_read:
                break
            member = name
            value = getattr(task, name)
            if isinstance(value, Iterator):  # A generator runs none of its code until it is read.
                list(value)
    except Exception:
        return member
    return member if row.was_read else None


class _WatchedRow(Mapping[str, Any]):
    """An empty row that notes any look at it."""

    was_read = False

    def __getitem__(self, name: str) -> Any:
        self.was_read = True
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        self.was_read = True
        return iter(())

    def __len__(self) -> int:
        self.was_read = True
        return 0

    def __repr__(self) -> str:
        self.was_read = True
        return "{}"

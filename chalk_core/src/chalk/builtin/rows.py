"""From a `Task` subclass and its rows to plain data, with every wish checked."""

import dataclasses
import inspect
import json
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from chalk.author.task import Limits, Repo, Resources, Task, instantiate
from chalk.engine.tools import ToolCatalog
from chalk.protocol.errors import UsageError, unknown

T = TypeVar("T", Limits, Resources, Repo)


def rows_of(task_class: type[Task]) -> Iterator[dict[str, Any]]:
    """A dataset's rows, or one empty row for a plain task."""
    if task_class.steps is Task.steps:
        raise UsageError("a task needs `steps`.")
    if "self" in inspect.signature(task_class.instances).parameters:
        raise UsageError("`instances` must be marked @classmethod.")
    if (rows := task_class.instances()) is None:
        yield {}
        return
    number = 0
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or row.get("id") in (None, ""):
            raise UsageError(f"row {number} of instances() must be a JSON object with an `id`.")
        yield json.loads(json.dumps(dict(row), default=_plain))  # so that the host and the sandbox see the same values
    if not number:
        raise UsageError("instances() gave no rows.")


def wishes_of(task_class: type[Task], row: dict[str, Any], root: Path, catalog: ToolCatalog) -> dict[str, Any]:
    """The fields of a `TaskSpec` that the task or its row decides."""
    task = instantiate(task_class, row)

    def wish(name: str) -> Any:
        is_computed = isinstance(getattr(task_class, name), property)
        return row[name] if name in row and not is_computed else getattr(task, name)

    if not isinstance(task.id, str) or not task.id.strip():
        raise UsageError("`id` must be text.")
    if isinstance(task.tools, str) or callable(task.tools):
        raise UsageError('`tools` must be a list of names, such as ["bash"]. As a method, mark it @property.')
    texts = {name: wish(name) for name in ("system_prompt", "image")}
    for name, value in texts.items():
        if not isinstance(value, str | None):
            raise UsageError(f"`{name}` must be text, not {reprlib.repr(value)}. A row's key of that name sets it.")
    if (workdir := wish("workdir")) and not str(workdir).startswith("/"):
        raise UsageError(f"`workdir` must be an absolute path, not {workdir!r}.")
    repo = _build(Repo, wish("repo")) if wish("repo") else None
    if repo and (root / repo.source).exists():
        repo = Repo(str((root / repo.source).resolve()), repo.commit)
    student_data, root_data = (_data(root, name, wish(name)) for name in ("student_data", "root_data"))
    for secret in (root_data, root / "src/environment"):
        if student_data and secret and secret.is_relative_to(student_data):
            raise UsageError(f"student_data ({student_data}) holds {secret}, which the student must not see.")
    return {
        "id": f"{task.id}/{row['id']}" if row else task.id,
        "tools": catalog.pick(task.tools),
        **texts,
        "workdir": workdir and str(workdir),
        "repo": repo,
        "student_data": student_data,
        "root_data": root_data,
        "limits": _build(Limits, wish("limits")),
        "resources": _build(Resources, wish("resources")),
    }


def _data(root: Path, name: str, given: str | None) -> Path | None:
    if (folder := root / (given or name)).is_dir():
        return folder.resolve()
    if given:
        raise UsageError(f"{name} names {given}, and there is no such folder in {root}.")
    return None


def _build(kind: type[T], given: Any) -> T:
    label, names = kind.__name__.lower(), [field.name for field in dataclasses.fields(kind)]
    if not isinstance(given, kind | Mapping):
        raise UsageError(f"`{label}` must be a chalk.{kind.__name__} or an object with its fields, not {given!r}.")
    values = dict(given) if isinstance(given, Mapping) else vars(given)
    for name, value in values.items():
        if name not in names:
            raise unknown(f"field of {label},", name, names)
        if kind is Repo or (value is None and getattr(kind, name) is None):
            continue
        if not (isinstance(value, int | float) and value >= 0):
            raise UsageError(f"{label}.{name} must be a number that is not negative, not {value!r}.")
    return kind(**values)


def _plain(value: object) -> object:
    if isinstance(value, Limits | Resources | Repo):
        return vars(value)
    if isinstance(value, Path):
        return str(value)
    raise UsageError(f"a row of instances() holds a {type(value).__name__}, which JSON cannot.")

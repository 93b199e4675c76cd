"""From a `Task` subclass and its rows to plain data, with every field checked."""

import contextlib
import copy
import functools
import inspect
import json
import operator
import os
import re
import reprlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from chalk.author.task import Limits, Repo, Resources, Task, has_work, instantiate
from chalk.author.values import is_blank, simplified
from chalk.builtin.catalog import ToolCatalog
from chalk.jobs.fields import checked_dockerfile, checked_fields
from chalk.protocol.errors import UsageError

Row = dict[str, Any]
SpecFields = dict[str, Any]
"""Keyword arguments for a `TaskSpec`."""

_SHARED = [name for name in Task.__annotations__ if name not in ("id", "row", "seed", "system_prompt")]
_read_shared = operator.attrgetter(*_SHARED)
_READS_SERVICES = r"""\.services\b|(\[|get\()["']services["']"""
_REMEMBERED = 64
_SCALARS = frozenset({str, int, float, bool, type(None)})


def rows_of(task_class: type[Task]) -> Iterator[Row]:
    """A dataset's rows, or one empty row for a plain task."""
    if not has_work(task_class):
        raise UsageError("a task needs `steps`, or `async def play(self, episode)`.")
    if "self" in inspect.signature(task_class.instances).parameters:
        raise UsageError("`instances` must be marked @classmethod.")
    rows = task_class.instances()
    if rows is None:
        yield {}
        return
    number = 0
    for number, row in enumerate(rows, 1):
        if not isinstance(row, (dict, Mapping)):  # The first is much quicker to tell.
            raise UsageError(f"row {number} of instances() must be a JSON object with an `id`.")
        plain = as_json(row, f"row {number} of instances()")
        if is_blank(plain.get("id")):
            raise UsageError(f"row {number} of instances() must be a JSON object with an `id`, which is not blank.")
        yield plain
    if not number:
        raise UsageError("instances() gave no rows.")


class TaskFields:
    """The fields of a `TaskSpec` that a task or its row decides. Rows that ask for the same things share them."""

    def __init__(self, task_class: type[Task], root: Path, catalog: ToolCatalog) -> None:
        self._task_class = task_class
        self._root = root
        self._catalog = catalog
        self._known: list[tuple[object, SpecFields]] = []
        """The latest different requests, newest first, each with its fields."""

    def of(self, row: Row) -> tuple[str, str | None, SpecFields]:
        """The task's id and system prompt, which often differ by row, and the other fields."""
        task = instantiate(self._task_class, row)
        name = task.id
        if not isinstance(name, str) or not name.strip():
            raise UsageError("`id` must be text.")
        id = f"{name}/{row['id']}" if row else name
        return id, _text(task, "system_prompt"), self._shared_fields(task)

    def _shared_fields(self, task: Task) -> SpecFields:
        tools = task.tools
        if isinstance(tools, str) or callable(tools):
            raise UsageError('`tools` must be a list of names, such as ["bash"]. As a method, mark it @property.')
        tools = list(tools)
        request = (tools, _read_shared(task), list(map(task.row.get, _SHARED)))
        for known, fields in self._known:
            if known == request:
                return fields
        fields = {"tools": self._catalog.pick(tools), **_check_and_resolve(task, self._root)}
        # It is copied, as a property may change a list in place.
        self._known = [(copy.deepcopy(request), fields), *self._known[:_REMEMBERED]]
        return fields


def _is_from_row(task: Task, name: str) -> bool:
    if name not in task.row or is_blank(task.row[name]):
        return False
    return not isinstance(getattr(type(task), name), property)


def _field(task: Task, name: str) -> Any:
    """The row's value, or else the task's, or else the default."""
    value = task.row[name] if _is_from_row(task, name) else getattr(task, name)
    if value is None or is_blank(value):
        return getattr(Task, name)
    return value


def _text(task: Task, name: str) -> str | None:
    value = _field(task, name)
    if value is None or isinstance(value, str):
        return value
    raise UsageError(f"`{name}` must be text, not {reprlib.repr(value)}. A row's key of that name sets it.")


def _check_and_resolve(task: Task, root: Path) -> SpecFields:
    field = functools.partial(_field, task)
    is_from_row = functools.partial(_is_from_row, task)
    image = _text(task, "image")
    dockerfile = field("dockerfile")
    if dockerfile and image:
        if is_from_row("dockerfile") == is_from_row("image"):
            raise UsageError("set `image` or `dockerfile`, not both.")
        if is_from_row("image"):
            dockerfile = None
        else:
            image = None
    workdir = field("workdir")
    if workdir and not str(workdir).startswith("/"):
        raise UsageError(f"`workdir` must be an absolute path, not {workdir!r}.")
    repo = _repo(root, field("repo"))
    student_data = _data(root, "student_data", field("student_data"))
    root_data = _data(root, "root_data", field("root_data"))
    for secret in (root_data, root / "src/environment"):
        if student_data and secret and secret.is_relative_to(student_data):
            raise UsageError(f"student_data ({student_data}) holds {secret}, which the student must not see.")
    return {
        "image": image,
        "dockerfile": None if image else _dockerfile(root, dockerfile),
        "student_dependencies": _packages(field("student_dependencies")),
        "workdir": workdir and str(workdir),
        "repo": repo,
        "build_cmd": _text(task, "build_cmd"),
        "services": _services(task, root),
        "student_data": student_data,
        "root_data": root_data,
        "limits": checked_fields(Limits, field("limits")),
        "resources": checked_fields(Resources, field("resources")),
    }


def _repo(root: Path, given: object) -> Repo | None:
    if not given:
        return None
    repo = checked_fields(Repo, given)
    folder = root / repo.source
    if folder.exists():
        return Repo(str(folder.resolve()), repo.commit)
    return repo


def _services(task: Task, root: Path) -> Sequence[object]:
    given = _field(task, "services")
    if given is None:
        return ()
    from chalk.jobs.services.declaring import read_services

    if isinstance(given, str):  # A cell of a CSV file holds them as JSON.
        with contextlib.suppress(ValueError):
            given = json.loads(given)
    try:
        return read_services(given, root)
    except UsageError:
        if _has_own_use_for_services(type(task)):
            return ()
        raise


def _has_own_use_for_services(task_class: type[Task]) -> bool:
    """A task about servers may well have an attribute or a column of that name, which it reads itself."""
    modules = {sys.modules.get(base.__module__) for base in task_class.__mro__ if base is not Task}
    files = [getattr(module, "__file__", None) for module in modules]
    code = "\n".join(Path(file).read_text(errors="replace") for file in files if file and file.endswith(".py"))
    return bool(re.search(_READS_SERVICES, code)) and not re.search(r"\bService\(", code)


def _dockerfile(root: Path, given: object) -> Path | None:
    """The task's own, or else the project's."""
    if given is None:
        return root / "Dockerfile" if (root / "Dockerfile").is_file() else None
    return checked_dockerfile(root, given)


def _packages(given: object) -> tuple[str, ...] | None:
    if given is None:
        return None
    packages = given
    if isinstance(given, str):  # A cell of a CSV file holds a list as JSON, or a package on each line.
        packages = given.splitlines()
        with contextlib.suppress(ValueError):
            packages = json.loads(given)
    if not isinstance(packages, list | tuple) or not all(isinstance(each, str) for each in packages):
        raise UsageError(f'`student_dependencies` must be a list such as ["numpy"], not {reprlib.repr(given)}.')
    return tuple(each.strip() for each in packages if each.strip())


def _data(root: Path, name: str, given: str | None) -> Path | None:
    if not isinstance(given, str | os.PathLike | None):
        raise UsageError(f"`{name}` must be the path of a folder, not {reprlib.repr(given)}.")
    folder = root / (given or name)
    if folder.is_dir():
        return folder.resolve()
    if given:
        raise UsageError(f"{name} names {given}, and there is no such folder in {root}.")
    return None


def as_json(row: Mapping[str, object], label: str) -> Row:
    """The row as a sandbox will get it, so that the host sees the same values."""
    plain: Row = {}
    for column, value in row.items():
        try:
            if type(column) is not str:
                (column,) = json.loads(json.dumps({column: None}))
            if type(value) not in _SCALARS:
                value = json.loads(_encode(value))
            plain[sys.intern(column)] = value  # The rows of a dataset then share their columns' names.
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"{label}, column `{column}`: {error}.") from None
    return plain


def _plain(value: object) -> object:
    if isinstance(value, Limits | Resources | Repo) or type(value).__module__ == "chalk.author.service":
        return vars(value)
    if type(value).__name__ in ("Decimal", "Fraction", "UUID"):
        return None if str(value) == "NaN" else str(value)  # As text, a number keeps every digit.
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError("it holds bytes that are not UTF-8. Encode them, as with base64") from None
    return simplified(value)


_encode = json.JSONEncoder(default=_plain).encode

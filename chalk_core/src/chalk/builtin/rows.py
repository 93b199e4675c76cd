"""From a `Task` subclass and its rows to plain data, with every wish checked."""

import contextlib
import dataclasses
import inspect
import json
import os
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from chalk.author.task import Limits, Repo, Resources, Task, instantiate
from chalk.author.values import is_blank, simplified
from chalk.builtin.catalog import ToolCatalog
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
        if not isinstance(row, Mapping):
            raise UsageError(f"row {number} of instances() must be a JSON object with an `id`.")
        plain = _as_json(row, number)
        if is_blank(plain.get("id")):
            raise UsageError(f"row {number} of instances() must be a JSON object with an `id`, which is not blank.")
        yield plain
    if not number:
        raise UsageError("instances() gave no rows.")


def wishes_of(task_class: type[Task], row: dict[str, Any], root: Path, catalog: ToolCatalog) -> dict[str, Any]:
    """The fields of a `TaskSpec` that the task or its row decides."""
    task = instantiate(task_class, row)

    def is_from_row(name: str) -> bool:
        is_computed = isinstance(getattr(task_class, name), property)
        return not is_computed and not is_blank(row.get(name))

    def wish(name: str) -> Any:
        value = row[name] if is_from_row(name) else getattr(task, name)
        return getattr(Task, name) if is_blank(value) else value

    if not isinstance(task.id, str) or not task.id.strip():
        raise UsageError("`id` must be text.")
    if isinstance(task.tools, str) or callable(task.tools):
        raise UsageError('`tools` must be a list of names, such as ["bash"]. As a method, mark it @property.')
    texts = {name: wish(name) for name in ("system_prompt", "image")}
    for name, value in texts.items():
        if not isinstance(value, str | None):
            raise UsageError(f"`{name}` must be text, not {reprlib.repr(value)}. A row's key of that name sets it.")
    dockerfile = wish("dockerfile")
    if dockerfile and texts["image"]:
        if is_from_row("dockerfile") == is_from_row("image"):
            raise UsageError("set `image` or `dockerfile`, not both.")
        if is_from_row("image"):
            dockerfile = None
        else:
            texts["image"] = None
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
        "dockerfile": None if texts["image"] else _dockerfile(root, dockerfile),
        "student_dependencies": _packages(wish("student_dependencies")),
        "workdir": workdir and str(workdir),
        "repo": repo,
        "student_data": student_data,
        "root_data": root_data,
        "limits": _build(Limits, wish("limits")),
        "resources": _build(Resources, wish("resources")),
    }


def _dockerfile(root: Path, given: object) -> Path | None:
    """The task's own, or else the project's."""
    if given is None:
        return root / "Dockerfile" if (root / "Dockerfile").is_file() else None
    file = root / str(given)
    if os.path.isdir(file):
        file /= "Dockerfile"
    if not os.path.isfile(file):
        raise UsageError(f"`dockerfile` must be the path of a file in {root}, not {reprlib.repr(given)}.")
    # Its folder is the build's context, and the student can read the image.
    context = Path(os.path.relpath(file.parent.resolve(), root.resolve()))
    if "root_data" in context.parts or context == Path("src") or context.is_relative_to("src/environment"):
        raise UsageError(f"`dockerfile` could copy {context} into the student's image. Move it to a folder of its own.")
    return file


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
    if (folder := root / (given or name)).is_dir():
        return folder.resolve()
    if given:
        raise UsageError(f"{name} names {given}, and there is no such folder in {root}.")
    return None


def _build(kind: type[T], given: Any) -> T:
    label, names = kind.__name__.lower(), [field.name for field in dataclasses.fields(kind)]
    if not isinstance(given, kind | Mapping):
        raise UsageError(f"`{label}` must be a chalk.{kind.__name__} or an object with its fields, not {given!r}.")
    values = dict(given) if isinstance(given, Mapping) else dict(vars(given))
    for name, value in list(values.items()):
        if name not in names:
            raise unknown(f"field of {label},", name, names)
        if isinstance(given, Mapping) and is_blank(value):
            del values[name]
            continue
        if kind is Repo or (value is None and getattr(kind, name) is None):
            continue
        if not (isinstance(value, int | float) and value >= 0):
            raise UsageError(f"{label}.{name} must be a number that is not negative, not {value!r}.")
    return kind(**values)


def _as_json(row: Mapping[str, Any], number: int) -> dict[str, Any]:
    """The row as a sandbox will get it, so that the host sees the same values."""
    plain: dict[str, Any] = {}
    for column, value in row.items():
        try:
            plain |= json.loads(json.dumps({column: value}, default=_plain))
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"row {number} of instances(), column `{column}`: {error}.") from None
    return plain


def _plain(value: object) -> object:
    if isinstance(value, Limits | Resources | Repo):
        return vars(value)
    if type(value).__name__ in ("Decimal", "Fraction", "UUID"):
        return None if str(value) == "NaN" else str(value)  # As text, a number keeps every digit.
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError("it holds bytes that are not UTF-8. Encode them, as with base64") from None
    return simplified(value)

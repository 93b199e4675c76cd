"""From what the user typed to the tasks that it means."""

import dataclasses
import fnmatch
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chalk.author.rules import source_of
from chalk.engine.contracts.task import BrokenTasks, TaskSpec
from chalk.engine.registry import registry
from chalk.engine.settings import Settings, find_project
from chalk.protocol.errors import UsageError, unknown

_NAMED_FOR_EACH_REASON = 3
_STANDARD_INPUT = "-"


def project_for(words: Sequence[str]) -> Path:
    """The project whose settings apply: the first that is named, or else the one around the current folder."""
    named = (Path(word) for word in words if Path(word[:4000], "src/environment").is_dir())
    return next(named, None) or find_project(Path.cwd())


def folder_of(project: str | os.PathLike[str] | None) -> Path | None:
    """The folder that a caller gave as `project`, if it gave one."""
    if not project:
        return None
    folder = Path(os.path.abspath(project))
    if not folder.is_dir():
        raise UsageError(f"The project {folder} is not a folder.")
    return folder


@dataclass
class Found:
    """The tasks of some folders."""

    tasks: list[TaskSpec] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """A line for each that could not be loaded."""


def select_tasks(words: Sequence[str], settings: Settings) -> list[TaskSpec]:
    """Each word is a task's id, a dataset's id, a pattern, a folder of tasks, or a file with an id on each line.

    Ids choose among the folders named, or else in the project. With no ids, all tasks are chosen. A word that
    starts with `!` leaves its tasks out, and `-` reads ids from standard input.
    """
    return choose(*_find(words, settings))


def select_with_refusals(
    words: Sequence[str], settings: Settings, narrow: Callable[[list[TaskSpec]], list[TaskSpec]] = list
) -> tuple[list[TaskSpec], dict[str, str]]:
    """Like `select_tasks`, but each chosen task that cannot be loaded is returned too, by id, with its reason.

    `narrow` takes some of the chosen tasks, whether they can be loaded or not.
    """
    found, names = _find(words, settings)
    refused = _reasons(found.problems)
    # A stand-in for each lets the names choose among them as among the others.
    stand_ins = [TaskSpec(id, target="") for id in refused]
    sound = [task for task in found.tasks if task.id not in refused]
    chosen = narrow(choose(Found([*sound, *stand_ins]), names))
    tasks = [task for task in chosen if task.id not in refused]
    return tasks, {task.id: refused[task.id] for task in chosen if task.id in refused}


def with_resources(tasks: list[TaskSpec], resources: Mapping[str, float | None]) -> list[TaskSpec]:
    """The tasks, with each amount that is not None in place of their own."""
    given: dict[str, Any] = {name: amount for name, amount in resources.items() if amount is not None}
    if not given:
        return tasks
    # Tasks that shared their resources still do, which is how a batch tells that they are of one kind.
    changed = {id(task.resources): dataclasses.replace(task.resources, **given) for task in tasks}
    return [dataclasses.replace(task, resources=changed[id(task.resources)]) for task in tasks]


def _reasons(problems: list[str]) -> dict[str, str]:
    reasons: dict[str, str] = {}
    for line in problems:
        id, _, reason = line.partition(": ")
        reasons[id] = f"{reasons.get(id, '')} {reason}".strip()
    return reasons


def by_reason(refused: Mapping[str, str]) -> str:
    """A line for each reason, however many tasks share it."""
    groups: dict[str, list[str]] = {}
    for id, reason in refused.items():
        groups.setdefault(reason, []).append(id)
    lines = []
    for reason, ids in groups.items():
        names = ", ".join(ids[:_NAMED_FOR_EACH_REASON])
        if len(ids) > _NAMED_FOR_EACH_REASON:
            names = f"{len(ids)} tasks ({names}, ...)"
        lines.append(f"{names}: {reason}" if reason else names)
    return "\n".join(lines)


def _find(words: Sequence[str], settings: Settings) -> tuple[Found, list[str]]:
    """The tasks to choose from, and the names that choose."""
    found = Found()
    names: list[str] = []
    for word in dict.fromkeys(words):
        path = Path(word.removeprefix("@"))
        if word == _STANDARD_INPUT:
            names += _read_ids(sys.stdin.buffer.read(), "Standard input")
            continue
        if (path.is_file() or path.is_fifo()) and (word[0] == "@" or path.suffix.lower() == ".txt"):
            names += _read_ids(path.read_bytes(), str(path))
            continue
        in_folder = load_folder(path, settings) if path.is_dir() else None
        if in_folder is None:
            names.append(word)
        else:
            found.tasks += in_folder.tasks
            found.problems += in_folder.problems
    if not found.tasks and not found.problems:
        in_project = load_folder(settings.project, settings)
        if in_project is None:
            raise nothing_at(names[0] if names else None, settings.project)
        found = in_project
    for name in names:
        if name.startswith("!"):
            found = _without(found, name[1:])
    return found, [name for name in names if not name.startswith("!")]


def load_folder(path: Path, settings: Settings) -> Found | None:
    """What the first loader that knows the folder's format finds there."""
    for entry in registry().all("task_loaders"):
        try:
            tasks = registry().load("task_loaders", entry.name, "task loader")(path.resolve(), settings)
        except BrokenTasks as error:
            return Found(error.sound, str(error).splitlines())
        if tasks is not None:
            return Found(list(tasks))
    return None


def nothing_at(name: str | None, project: Path) -> UsageError:
    wanted = f"No task is at {name!r}, and {project}" if name else str(project)
    return UsageError(f"{wanted} has no src/environment/. Run `chalk init` to write one.{registry().broken_note()}")


def _without(found: Found, name: str) -> Found:
    known = [*(task.id for task in found.tasks), *(line.partition(": ")[0] for line in found.problems)]
    left_out = {id for id in known if name == id or _means(name, id)}
    if not left_out:
        raise unknown("task", name, known)
    tasks = [task for task in found.tasks if task.id not in left_out]
    problems = [line for line in found.problems if line.partition(": ")[0] not in left_out]
    if not tasks and not problems:
        raise UsageError(f"Without {name!r}, no task is left.")
    return Found(tasks, problems)


def choose(found: Found, names: list[str]) -> list[TaskSpec]:
    """The tasks that `names` mean, or with no names all of them."""
    if found.problems and not names:
        raise UsageError(by_reason(_reasons(found.problems)))
    if not found.tasks and not found.problems:
        raise UsageError("There are no tasks. A task is a subclass of chalk.Task in src/environment/tasks/.")
    by_id: dict[str, TaskSpec] = {}
    for task in found.tasks:
        other = by_id.setdefault(task.id, task)
        if other is not task and other.source != task.source:
            raise UsageError(f"Duplicate task id {task.id!r}, in {other.source} and {task.source}.")
    chosen: dict[str, TaskSpec] = {} if names else by_id
    for name in names:
        matches = [name] if name in by_id else [id for id in by_id if _means(name, id)]
        matches = matches or [id for id, task in by_id.items() if _is_defined_in(task, name)]
        if not matches:
            known = {*by_id, *(id.partition("/")[0] for id in by_id)}
            if found.problems:  # It may well be one of these.
                reasons = by_reason(_reasons(found.problems))
                raise UsageError(f"{name!r} is not among the tasks that could be loaded.\n{reasons}")
            raise unknown("task", name, known)
        chosen |= {id: by_id[id] for id in matches}
    return list(chosen.values())


def _means(name: str, id: str) -> bool:
    return id.startswith(f"{name}/") or id.partition("/")[2] == name or fnmatch.fnmatchcase(id, name)


def _is_defined_in(task: TaskSpec, path: str) -> bool:
    file = source_of(task.target.partition(":")[0])
    return task.source is not None and (task.source / file).is_relative_to(os.path.realpath(path))


def _read_ids(content: bytes, origin: str) -> list[str]:
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise UsageError(f"{origin} is not UTF-8 text. Save it as that.")
    lines = (line.strip() for line in text.splitlines())
    ids = [line for line in lines if line and not line.startswith("#")]
    if not ids:
        raise UsageError(f"{origin} lists no tasks.")
    return ids

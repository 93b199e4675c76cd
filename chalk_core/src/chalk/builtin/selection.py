"""From what the user typed to the tasks that it means."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path

from chalk.author.rules import source_of
from chalk.engine.contracts.task import BrokenTasks, TaskSpec
from chalk.engine.registry import registry
from chalk.engine.settings import Settings, find_project
from chalk.protocol.errors import UsageError, unknown


def project_for(words: Sequence[str]) -> Path:
    """The project whose settings apply: the first that is named, or else the one around the current folder."""
    named = (Path(word) for word in words if Path(word[:4000], "src/environment").is_dir())
    return next(named, None) or find_project(Path.cwd())


def select_tasks(words: Sequence[str], settings: Settings) -> list[TaskSpec]:
    """Each word is a task's id, a dataset's id, a pattern, a folder of tasks, or a file with an id on each line.

    Ids choose among the folders named, or else in the project. With no ids, all tasks are chosen. A word that
    starts with `!` leaves its tasks out.
    """
    pool: list[TaskSpec] = []
    broken: list[str] = []
    names: list[str] = []

    def add(path: Path) -> bool:
        for entry in registry().all("task_loaders"):
            try:
                tasks = registry().load("task_loaders", entry.name, "task loader")(path.resolve(), settings)
            except BrokenTasks as error:
                broken.extend(str(error).splitlines())
                tasks = error.sound
            if tasks is not None:
                pool.extend(tasks)
                return True
        return False

    for word in dict.fromkeys(words):
        if (path := Path(word.removeprefix("@"))).is_file() and (word[0] == "@" or path.suffix.lower() == ".txt"):
            names += _read_ids(path)
        elif not (path.is_dir() and add(path)):
            names.append(word)
    if not pool and not broken and not add(settings.project):
        wanted = f"No task is at {names[0]!r}, and {settings.project}" if names else str(settings.project)
        raise UsageError(f"{wanted} has no src/environment/. Run `chalk init` to write one.{registry().broken_note()}")
    for name in (name[1:] for name in names if name.startswith("!")):
        known = [*(task.id for task in pool), *(line.partition(": ")[0] for line in broken)]
        if not (out := {id for id in known if name == id or _means(name, id)}):
            raise unknown("task", name, known)
        pool = [task for task in pool if task.id not in out]
        broken = [line for line in broken if line.partition(": ")[0] not in out]
        if not pool and not broken:
            raise UsageError(f"Without {name!r}, no task is left.")
    names = [name for name in names if not name.startswith("!")]
    if broken and not names:
        raise UsageError("\n".join(broken))
    if not pool and not broken:
        raise UsageError("There are no tasks. A task is a subclass of chalk.Task in src/environment/tasks/.")
    return _choose(pool, names, broken)


def _choose(pool: list[TaskSpec], names: list[str], broken: list[str]) -> list[TaskSpec]:
    by_id: dict[str, TaskSpec] = {}
    for task in pool:
        if (other := by_id.setdefault(task.id, task)).source != task.source:
            raise UsageError(f"Duplicate task id {task.id!r}, in {other.source} and {task.source}.")
    chosen: dict[str, TaskSpec] = {} if names else by_id
    for name in names:
        matches = [name] if name in by_id else [id for id in by_id if _means(name, id)]
        matches = matches or [id for id, task in by_id.items() if _is_defined_in(task, name)]
        if not matches:
            known = {*by_id, *(id.partition("/")[0] for id in by_id)}
            raise UsageError("\n".join([str(unknown("task", name, known)), *broken]))
        chosen |= {id: by_id[id] for id in matches}
    return list(chosen.values())


def _means(name: str, id: str) -> bool:
    return id.startswith(f"{name}/") or id.partition("/")[2] == name or fnmatch.fnmatchcase(id, name)


def _is_defined_in(task: TaskSpec, path: str) -> bool:
    file = source_of(task.target.partition(":")[0])
    return task.source is not None and (task.source / file).is_relative_to(os.path.realpath(path))


def _read_ids(path: Path) -> list[str]:
    if "\0" in (text := path.read_text(encoding="utf-8-sig", errors="replace")):
        raise UsageError(f"{path} is not UTF-8 text. Save it as that.")
    lines = (line.strip() for line in text.splitlines())
    if not (ids := [line for line in lines if line and not line.startswith("#")]):
        raise UsageError(f"{path} lists no tasks.")
    return ids

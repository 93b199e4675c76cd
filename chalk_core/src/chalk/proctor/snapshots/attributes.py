"""The task object's attributes and the project's changed variables, as a file that snapshots then hold like any other.

Only root can write that file, and only a sandbox unpickles it.
"""

import contextlib
import importlib
import os
import pickle
import types
from collections.abc import Container
from pathlib import Path
from typing import Any

from chalk.author.task import Task
from chalk.proctor.snapshots.variables import pickled, variables
from chalk.proctor.student import demotes
from chalk.protocol import layout

_FILE = Path(layout.STATE, "attributes")


class Attributes:
    def __init__(self, task: Task) -> None:
        self.left_out = {"row", "seed"}
        self._task = task
        self._originals: dict[str, object] = {}
        self._is_out_of_reach = demotes()

    def values(self) -> dict[str, object]:
        everything = vars(self._task) | variables.changed()
        return {name: value for name, value in everything.items() if name not in self.left_out}

    def mark_originals(self) -> None:
        """A service or a judge may hold the present objects from now on."""
        self._originals = self.values()

    def _is_original(self, name: str, value: object) -> bool:
        originals = variables.originals | self._originals
        return name in originals and originals[name] is value

    def pickles(self) -> dict[str, bytes]:
        """One that cannot be pickled is left for `setup()` to make again."""
        pickles = {name: pickled(value) for name, value in self.values().items()}
        return {name: content for name, content in pickles.items() if content}

    def save(self) -> None:
        if not self._is_out_of_reach:
            return
        saved = {name: (pickled(value), self._is_original(name, value)) for name, value in self.values().items()}
        if saved:
            os.makedirs(layout.STATE, exist_ok=True)
            _FILE.write_bytes(pickle.dumps(saved))

    def load(self, only: Container[str] | None = None) -> None:
        if not self._is_out_of_reach or not _FILE.exists():
            return
        for name, (content, was_original) in pickle.loads(_FILE.read_bytes()).items():
            if content and (only is None or name in only):
                with contextlib.suppress(Exception):
                    self._set(name, content, was_original)

    def _set(self, name: str, content: bytes, was_original: bool) -> None:
        """Where it can, a value stays the object that the task's code may have handed to others."""
        module, _, key = name.rpartition(":")
        namespace = vars(importlib.import_module(module) if module else self._task)
        present = namespace.get(key)
        if key in namespace and pickled(present) == content:
            return
        value = pickle.loads(content)
        was_changed_in_place = was_original and self._is_original(name, present)
        if not (was_changed_in_place and _refill(present, value)):
            namespace[key] = value


def _refill(present: object, value: Any) -> bool:
    """Give `present` the contents of `value`, and say whether its kind allows that."""
    if isinstance(present, list):
        present[:] = value
    elif isinstance(present, dict | set):
        present.clear()
        present.update(value)
    elif _is_all_in_its_attributes(present) and type(present) is type(value):
        return _refill(vars(present), vars(value))
    else:
        return False
    return True


def _is_all_in_its_attributes(value: object) -> bool:
    is_projects_own = all(kind.__module__.startswith("environment.") for kind in type(value).__mro__[:-1])
    return hasattr(value, "__dict__") and (is_projects_own or isinstance(value, types.SimpleNamespace))

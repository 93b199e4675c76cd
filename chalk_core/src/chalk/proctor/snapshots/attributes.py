"""The task object's attributes and the project's changed variables, as a file that snapshots then hold like any other.

Only root can write that file, and only a sandbox unpickles it.
"""

import contextlib
import importlib
import os
import pickle
from collections.abc import Container
from pathlib import Path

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
        self._originals = dict(vars(self._task))

    def _is_original(self, name: str, value: object) -> bool:
        originals = self._originals_for(name)
        return name in originals and originals[name] is value

    def _originals_for(self, name: str) -> dict[str, object]:
        return variables.originals if ":" in name else self._originals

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
        replacements: dict[tuple[int, bytes], object] = {}
        for name, (content, was_original) in pickle.loads(_FILE.read_bytes()).items():
            if content and (only is None or name in only):
                with contextlib.suppress(Exception):
                    self._set(name, content, was_original, replacements)

    def _set(
        self, name: str, content: bytes, was_original: bool, replacements: dict[tuple[int, bytes], object]
    ) -> None:
        """Where it can, a value stays the object that `setup()` may have handed to others."""
        module, _, key = name.rpartition(":")
        namespace = vars(importlib.import_module(module) if module else self._task)
        present = namespace.get(key)
        if key in namespace and pickled(present) == content:
            return
        value = pickle.loads(content)
        if not (was_original and self._is_original(name, present)):
            namespace[key] = value
        elif isinstance(present, list):
            present[:] = value
        elif isinstance(present, dict | set):
            present.clear()
            present.update(value)
        else:  # Two names for one object stay so.
            namespace[key] = replacements.setdefault((id(present), content), value)
            self._originals_for(name)[name] = namespace[key]

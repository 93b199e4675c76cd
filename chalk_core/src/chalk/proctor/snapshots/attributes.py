"""The task object's attributes, as a file that snapshots then hold like any other.

Only root can write that file, and only a sandbox unpickles it.
"""

import contextlib
import os
import pickle
from collections.abc import Container
from pathlib import Path

from chalk.author.task import Task
from chalk.proctor.student import demotes
from chalk.protocol import layout

_FILE = Path(layout.STATE, "attributes")


class Attributes:
    def __init__(self, task: Task) -> None:
        self.left_out = {"row", "seed"}
        self._values = vars(task)
        self._originals: dict[str, object] = {}
        self._is_out_of_reach = demotes()

    def mark_originals(self) -> None:
        """A service or a judge may hold the present objects from now on."""
        self._originals = dict(self._values)

    def _is_original(self, name: str) -> bool:
        return name in self._originals and self._originals[name] is self._values.get(name)

    def pickles(self) -> dict[str, bytes]:
        """One that cannot be pickled, such as a connection, is left for `setup()` to make again."""
        pickles = {}
        for name, value in list(self._values.items()):
            if name not in self.left_out:
                with contextlib.suppress(Exception):
                    pickles[name] = pickle.dumps(value)
        return pickles

    def save(self) -> None:
        if not self._is_out_of_reach:
            return
        saved = {name: (pickled, self._is_original(name)) for name, pickled in self.pickles().items()}
        if saved:
            os.makedirs(layout.STATE, exist_ok=True)
            _FILE.write_bytes(pickle.dumps(saved))

    def load(self, only: Container[str] | None = None) -> None:
        if not self._is_out_of_reach or not _FILE.exists():
            return
        for name, (pickled, was_original) in pickle.loads(_FILE.read_bytes()).items():
            if only is None or name in only:
                with contextlib.suppress(Exception):
                    self._set(name, pickled, was_original)

    def _set(self, name: str, pickled: bytes, was_original: bool) -> None:
        """Where it can, an attribute stays the object that `setup()` may have handed to others."""
        present = self._values.get(name)
        if name in self._values and pickle.dumps(present) == pickled:
            return
        value = pickle.loads(pickled)
        was_changed_in_place = was_original and self._is_original(name)
        if was_changed_in_place and isinstance(present, list):
            present[:] = value
        elif was_changed_in_place and isinstance(present, dict | set):
            present.clear()
            present.update(value)
        else:
            self._values[name] = value

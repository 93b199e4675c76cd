"""The task object's attributes, as a file that snapshots then hold like any other.

Only root can write that file, and only a sandbox unpickles it.
"""

import contextlib
import os
import pickle
from pathlib import Path

from chalk.author.task import Task
from chalk.proctor.student import demotes
from chalk.protocol import layout

_FILE = Path(layout.STATE, "attributes")


class Attributes:
    def __init__(self, task: Task) -> None:
        self.left_out = {"row", "seed"}
        self._task = task
        self._is_out_of_reach = demotes()

    def save(self) -> None:
        """One that cannot be pickled, such as a connection, is left for `setup()` to make again."""
        if not self._is_out_of_reach:
            return
        pickles = {}
        for name, value in vars(self._task).items():
            if name not in self.left_out:
                with contextlib.suppress(Exception):
                    pickles[name] = pickle.dumps(value)
        if pickles:
            os.makedirs(layout.STATE, exist_ok=True)
            _FILE.write_bytes(pickle.dumps(pickles))

    def load(self) -> None:
        if not self._is_out_of_reach or not _FILE.exists():
            return
        for name, pickled in pickle.loads(_FILE.read_bytes()).items():
            with contextlib.suppress(Exception):
                # One that is right already stays the object that `setup()` may have handed to others.
                if name not in vars(self._task) or pickle.dumps(vars(self._task)[name]) != pickled:
                    vars(self._task)[name] = pickle.loads(pickled)

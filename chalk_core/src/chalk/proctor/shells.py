"""How a tool's shell takes part in snapshots."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from chalk.proctor.student import student_id
from chalk.protocol import layout

_FILE = Path(layout.SCRATCH, "shell-state")


class Shells:
    def __init__(self) -> None:
        self._savers: dict[int, Callable[[str], Awaitable[None]]] = {}
        self._is_waiting = False

    def add(self, pid: int, save: Callable[[str], Awaitable[None]]) -> str | None:
        """Tell of a new shell. `save` has it write a script that brings back its state, to a file that it is given.

        In a run from a snapshot, the first shell gets back the path of such a script.
        """
        self._savers[pid] = save
        was_waiting = self._is_waiting
        self._is_waiting = False
        return str(_FILE) if was_waiting else None

    def remove(self, pid: int) -> None:
        self._savers.pop(pid, None)

    def has(self, pid: int) -> bool:
        return pid in self._savers

    async def save(self) -> None:
        if self._is_waiting:
            return
        _FILE.unlink(missing_ok=True)
        _FILE.touch(0o600)
        os.chown(_FILE, student_id(), student_id())
        for save in list(self._savers.values()):
            await save(str(_FILE))

    def offer_saved_state(self) -> None:
        self._is_waiting = _FILE.exists()

    def drop_saved_state(self) -> None:
        self._is_waiting = False


shells = Shells()

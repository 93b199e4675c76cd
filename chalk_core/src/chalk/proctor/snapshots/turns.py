"""Which of the store's values and the task's attributes a turn changed.

A regrade takes only those from the old run. The rest are setup's, or notes that today's judges make for later ones.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from chalk.author.store import stored_files
from chalk.proctor.snapshots.attributes import Attributes
from chalk.protocol import layout

_FILE = Path(layout.STATE, "changed-in-turn")


class TurnsChanges:
    """An attribute goes by its name, and a value of the store by its path."""

    def __init__(self, attributes: Attributes) -> None:
        self._attributes = attributes
        self._at_start: dict[str, bytes] = {}

    def mark_start(self) -> None:
        self._at_start = self._digests()

    def _digests(self) -> dict[str, bytes]:
        values = self._attributes.pickles() | _read_store()
        return {name: hashlib.sha256(value).digest() for name, value in values.items()}

    def save(self) -> None:
        changed = sorted(name for name, digest in self._digests().items() if self._at_start.get(name) != digest)
        _FILE.unlink(missing_ok=True)
        if changed:
            os.makedirs(layout.STATE, exist_ok=True)
            _FILE.write_text(json.dumps(changed), encoding="utf-8")

    @contextlib.contextmanager
    def taking_only_these(self) -> Iterator[None]:
        """The block restores all the files of a turn."""
        todays = _read_store()
        yield
        changed = set(json.loads(_FILE.read_bytes()) if _FILE.exists() else ())
        for path in stored_files() - todays.keys() - changed:
            os.unlink(path)
        for path in todays.keys() - changed:
            Path(path).write_bytes(todays[path])
        self._attributes.load(only=changed)


def _read_store() -> dict[str, bytes]:
    return {path: Path(path).read_bytes() for path in stored_files()}

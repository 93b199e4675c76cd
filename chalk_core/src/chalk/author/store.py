"""Values that tools and judges share, out of the student's reach."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from chalk.protocol import layout
from chalk.protocol.errors import ChalkError, SubmissionError

_REQUIRED: Any = object()

dropped: set[str] = set()
"""The files of values that `setup()` stored here, and that a restored snapshot does not have."""


class ProtectedStore:
    """JSON values by name, kept for one run."""

    def write(self, name: str, value: object) -> None:
        text = json.dumps(value)
        with tempfile.NamedTemporaryFile("w", dir=layout.STORE, delete=False) as file:
            file.write(text)
        os.replace(file.name, _path(name))

    def read(self, name: str, default: Any = _REQUIRED) -> Any:
        """The stored value. With no `default`, a judge that reads a name never written scores 0."""
        try:
            return json.loads(_path(name).read_bytes())
        except FileNotFoundError:
            if default is not _REQUIRED:
                return default
            if str(_path(name)) in dropped:
                problem = f"Today's setup() stores {name!r}, but that of the student's run did not. Make a new run."
                raise ChalkError(problem) from None
            raise SubmissionError(f"Nothing was stored as {name!r}.") from None


def stored_files() -> set[str]:
    return {str(path) for path in Path(layout.STORE).glob("*.json")}


def _path(name: str) -> Path:
    return Path(layout.STORE, quote(name, safe="") + ".json")

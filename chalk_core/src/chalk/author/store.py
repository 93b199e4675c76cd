"""Values that tools and judges share, out of the student's reach."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from chalk.protocol import layout
from chalk.protocol.errors import SubmissionError

_REQUIRED: Any = object()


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
            if default is _REQUIRED:
                raise SubmissionError(f"Nothing was stored as {name!r}.") from None
            return default


def _path(name: str) -> Path:
    return Path(layout.STORE, quote(name, safe="") + ".json")

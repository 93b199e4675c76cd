"""A program that a task needs running, such as a database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chalk.author.task import Resources


@dataclass(frozen=True, kw_only=True)
class Service:
    """It is ready before `setup()`, and is reached as NAME:PORT. Paths are relative to the project.

    With an `image` or a `dockerfile` it has a sandbox of its own. Otherwise it runs beside the student as another user.
    """

    image: str | None = None
    dockerfile: str | None = None
    command: str | Sequence[str] | None = None
    """A shell command, or a program and its arguments. In an image, it takes the place of `CMD`."""
    port: int | Sequence[int] | None = None
    ready: str | Sequence[str] | None = None
    """A command that succeeds once the service can be used. Its ports must be listening in any case."""
    ready_seconds: float = 60
    env: Mapping[str, str | int] | None = None
    files: str | None = None
    """A folder that is copied into the one in which the service starts."""
    resources: Resources | Mapping[str, Any] | None = None
    """Those of its own sandbox."""

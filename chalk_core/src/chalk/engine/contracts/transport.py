"""What a git transport promises."""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING

from chalk.author.task import Repo
from chalk.runtime import Mount

if TYPE_CHECKING:
    from chalk.engine.sandbox import Sandbox


class GitTransport(abc.ABC):
    """Carries a repository into one sandbox."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.version: object = repo
        """What changes whenever the delivered files do, such as the commit's id. `prepare` should set it."""

    @abc.abstractmethod
    async def prepare(self) -> Sequence[Mount]:
        """Refuse a repository that cannot be carried, before any spend, and name the mounts needed."""

    @abc.abstractmethod
    async def deliver(self, sandbox: "Sandbox") -> None:
        """Leave a working copy, owned by the student, in the sandbox's working directory."""

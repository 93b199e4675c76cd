"""What a student is asked, and how it answers."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from chalk.protocol.errors import unknown
from chalk.protocol.reasons import StopReason
from chalk.runtime import Mount

if TYPE_CHECKING:
    from chalk.engine.desk import Desk
    from chalk.engine.settings import Settings


@dataclass(frozen=True)
class Prompt:
    """What the student is asked in one turn."""

    text: str
    system: str | None = None
    solution: str | Sequence[Mapping[str, Any]] | None = None
    """For the `solution` agent alone."""
    fresh: bool = False
    """Begin a new conversation, and do not continue the last one."""
    read_only: bool = False
    """The student should look and change nothing. The caller discards any change."""
    schema: Mapping[str, Any] | None = None
    """A JSON Schema for `Reply.structured`. An agent that cannot give one leaves it None."""


FINISHED: str = StopReason.FINISHED.value


@dataclass(frozen=True)
class Reply:
    text: str = ""
    stop_reason: str = FINISHED
    structured: Any = None


class Agent(abc.ABC):
    """The student. One instance serves one run.

    The constructor also runs once before any sandbox starts: raise `UsageError` there for a missing key.
    """

    options: ClassVar[Sequence[str]] = ()
    """The names that `-A` accepts."""
    uses_tools: ClassVar[bool] = True
    """Whether it needs Chalk's shell and file tools, which a ticket's sandbox otherwise goes without."""
    runs_inside: ClassVar[bool] = False
    """Whether it is a program in the sandbox, which may need a route to a model from there."""

    def __init__(self, settings: "Settings") -> None:
        self.settings = settings
        self.given = {name: str(value) for name, value in settings.agent_options.items()}
        for name in self.given.keys() - set(self.options):
            raise unknown(f"option of the agent {settings.agent},", name, self.options)

    def mounts(self, platform: str | None) -> Sequence[Mount]:
        """What the agent brings into the sandbox, such as its program. It may block."""
        return ()

    def plays_solution(self, index: int) -> bool:
        """Whether it will play this step's own solution, whose files may then enter the sandbox."""
        return False

    @abc.abstractmethod
    async def act(self, desk: "Desk", prompt: Prompt) -> Reply:
        """Take one turn. It is cancelled at a limit. Raise `Fault` only for what the student cannot cause."""

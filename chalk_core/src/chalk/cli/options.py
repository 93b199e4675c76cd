"""Flags that mean the same in every command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from chalk.protocol.errors import UsageError

if TYPE_CHECKING:
    from chalk.engine.settings import Settings

Tasks = Annotated[
    list[str] | None,
    Argument(
        metavar="[TASK or PATH]...",
        help="Ids, patterns, folders of tasks, a .txt file of ids, or - for ids on standard input. Default: all.",
    ),
]
AgentName = Annotated[str | None, Option("--agent", metavar="NAME", help="The student.")]
AgentOptions = Annotated[list[str] | None, Option("-A", metavar="KEY=VALUE", help="An option for the agent.")]
ModelName = Annotated[str | None, Option("--model", metavar="NAME", help="The model that the agent uses.")]
Roles = Annotated[
    list[str] | None, Option("--role", metavar="NAME=MODEL", help="The model for a role that tasks ask for.")
]
BackendName = Annotated[str | None, Option("--backend", metavar="NAME", help="Default: the first that can run.")]
ImageName = Annotated[str | None, Option("--image", metavar="NAME", help="The image, where the job names none.")]
Pull = Annotated[bool, Option("--pull", help="Fetch an image that is not here.")]
Network = Annotated[
    Literal["task", "none"] | None,
    Option("--network", help="Give each task the public hosts that it asks for, or none."),
]
Cpus = Annotated[float | None, Option(min=0.01, metavar="N", help="CPUs for each task, in place of its own.")]
MemoryMb = Annotated[int | None, Option(min=16, metavar="N", help="Memory for each task, in place of its own.")]
AtOnce = Annotated[int | None, Option("-j", min=1, metavar="N", help="Runs at once. Default: two for each core.")]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="Where runs are stored. Default: runs/.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line, and nothing else.")]


def load_settings(project: Path | None, agent_options: list[str] | None = None, **flags: Any) -> "Settings":
    """The project's settings under these flags. `-A` and `--role` add to what the settings give."""
    from chalk.engine.settings import Settings

    roles = flags.pop("roles", None)
    settings = Settings.load(project, **flags)
    if roles:
        settings = settings.replace(roles=getattr(settings, "roles", {}) | _pairs(roles, "--role takes NAME=MODEL"))
    return settings.replace(agent_options=settings.agent_options | _pairs(agent_options or [], "-A takes KEY=VALUE"))


def _pairs(given: list[str], rule: str) -> dict[str, str]:
    pairs = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"{rule}, not {pair!r}.")
        pairs[name] = value
    return pairs

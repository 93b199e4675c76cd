"""What backends, agents and the other plugins promise the core."""

import abc
import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from chalk.author.task import Limits, Repo, Resources
from chalk.host.course import Course
from chalk.shared import layout
from chalk.shared.errors import Unavailable, unknown
from chalk.shared.layout import Identity

if TYPE_CHECKING:
    from chalk.host.desk import Desk
    from chalk.host.sandbox import Sandbox
    from chalk.host.settings import Settings
    from chalk.host.store import Result

CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID")
"""All that root keeps in a sandbox: enough to demote, own files and kill."""


@dataclass(frozen=True)
class Mount:
    """A file or folder of the host, read-only in the sandbox."""

    source: Path
    target: str


@dataclass(frozen=True)
class RamDisk:
    target: str
    size: int
    mode: int = 0o1777


@dataclass(frozen=True)
class Quota:
    """The limits on a whole sandbox."""

    cpus: float
    memory: int
    """Bytes, for its processes and its RAM disks together."""
    disk: int
    """Bytes, for whatever is written outside the RAM disks."""
    processes: int
    gpus: int = 0


@dataclass(frozen=True)
class SandboxSpec:
    """Everything that a backend needs to start one sandbox. See `task_spec` and `ticket_spec`."""

    identity: Identity
    project: Path
    label: str
    """The task's or ticket's id."""
    quota: Quota
    workdir: str = layout.WORKDIR
    home: str = layout.WORKDIR
    image: str | None = None
    """None means the backend's default."""
    dockerfile: Path | None = None
    """Built, with its folder as the context, when there is no `image`."""
    root_venv: bool = False
    ram_disks: tuple[RamDisk, ...] = ()
    """Owned by the proctor's user. One may be the parent of a mount."""
    mounts: tuple[Mount, ...] = ()
    """A backend without host mounts ignores these, and the core sends them over the channel."""
    hidden: tuple[Path, ...] = ()
    """Host folders that must not show, for a backend that shows any of the host."""


@dataclass(frozen=True)
class Ending:
    """Why a sandbox ended by itself."""

    out_of_memory: bool = False
    detail: str = ""


class Box(abc.ABC):
    """A started sandbox, with the proctor as its first process."""

    reader: asyncio.StreamReader
    """The proctor's standard output, byte for byte."""
    writer: asyncio.StreamWriter
    """The proctor's standard input. When it closes, or Chalk dies, the sandbox must go away by itself."""
    student_rlimits: Mapping[int, int] = {}
    """Resource limits for the student's processes, where the backend cannot limit the sandbox as a whole."""

    @abc.abstractmethod
    async def remove(self) -> Ending:
        """Kill whatever still runs, and return once nothing is left. Called once."""


@dataclass(frozen=True)
class Image:
    """An image that one backend has resolved, for another to unpack."""

    id: str
    env: Mapping[str, str]
    export: Callable[[Path], None]
    """Writes the file system as a tar file. It blocks."""


class Backend(abc.ABC):
    """Starts the proctor in isolation. One instance serves all the runs of a command."""

    host_mounts: bool = True
    root_student: bool = True
    gpus: bool = False
    platform: str | None = None
    """uv's name for the sandbox's platform, when wheels for this machine would not run there."""

    def __init__(self, settings: "Settings") -> None:
        self.settings = settings

    @abc.abstractmethod
    async def prepare(self, spec: SandboxSpec) -> None:
        """Do the slow work that sandboxes like this share, or raise `Unavailable` with reason and remedy."""

    @abc.abstractmethod
    async def start(self, spec: SandboxSpec) -> Box:
        """Start a sandbox like one that was prepared. If this fails or is cancelled, nothing is left."""

    @abc.abstractmethod
    async def probe(self) -> list[str]:
        """For `chalk doctor`: facts about how sandboxes run here, or `Unavailable`. It builds no image."""

    async def resolve_image(self, spec: SandboxSpec) -> Image:
        """For a backend that has an image store: the image that `spec` names, built if need be."""
        raise Unavailable("it has no images")

    async def cleanup(self, *, live: bool) -> list[str]:
        """Remove and name this project's leftovers; with `live`, its running sandboxes too."""
        return []

    async def close(self) -> None:  # noqa: B027
        """Release whatever `prepare` holds."""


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


FINISHED = "finished"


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

    @abc.abstractmethod
    async def act(self, desk: "Desk", prompt: Prompt) -> Reply:
        """Take one turn. It is cancelled at a limit. Raise `Fault` only for what the student cannot cause."""


@dataclass(frozen=True)
class Upload:
    source: Path
    target: str


@dataclass(frozen=True)
class TaskSpec:
    """One task or instance, as plain data. The task itself is loaded in the sandbox."""

    id: str
    target: str
    """The `Task` subclass, as `"module:Class"` in the root venv."""
    row: Mapping[str, Any] = field(default_factory=dict)
    tools: Mapping[str, str] = field(default_factory=dict)
    known_tools: Sequence[str] = ()
    code: Path | None = None
    """A folder to put on the root venv's path."""
    requirements: Sequence[str] = ()
    identity: Identity = Identity.TASK
    system_prompt: str | None = None
    image: str | None = None
    dockerfile: Path | None = None
    workdir: str | None = None
    repo: Repo | None = None
    student_data: Path | None = None
    root_data: Path | None = None
    judge_data: Sequence[Sequence[Upload]] = ()
    """For each step, what enters only once the student has ended, replacing anything in its place."""
    limits: Limits = field(default_factory=Limits)
    resources: Resources = field(default_factory=Resources)
    source: Path | None = None
    """The folder that it was loaded from, which the student must not see."""
    course: Course = field(default_factory=Course)
    """The host's part in the steps, for a format with rules of its own."""


@dataclass(frozen=True)
class Job:
    """One run to make. It can be pickled."""

    task: TaskSpec
    settings: "Settings"
    dir: Path
    number: int = 1
    """Which of this task's runs it is."""


class GitTransport(abc.ABC):
    """Carries a repository into one sandbox."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo

    @abc.abstractmethod
    async def prepare(self) -> Sequence[Mount]:
        """Refuse a repository that cannot be carried, before any spend, and name the mounts needed."""

    @abc.abstractmethod
    async def deliver(self, sandbox: "Sandbox") -> None:
        """Leave a working copy, owned by the student, in the sandbox's working directory."""


TaskLoader = Callable[[Path, "Settings"], Sequence[TaskSpec] | None]
"""The tasks at a path, or None when the path is not in this loader's format."""

Executor = Callable[[Iterable[Job], "Settings", int | None], AsyncIterator["Result"]]
"""Runs jobs, at most so many at once, and yields each result when it is ready. It leaves each job's files in
`job.dir`, and stops every run when it is closed."""

Service = Callable[["Desk"], AbstractAsyncContextManager[Any]]
"""Entered when a sandbox has started. What it yields is `desk.services[name]`."""

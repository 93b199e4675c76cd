"""What the host and the proctor can ask of each other. A request's class is the name of its service.

`chalk.engine.sandbox` sends these, and `chalk.proctor.services` answers them.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Generic, TypeVar

from chalk.protocol.clock import Load
from chalk.protocol.decoding import message
from chalk.protocol.layout import Identity
from chalk.protocol.memory import MemoryRecord

Answer = TypeVar("Answer")
MAX_OUTLINE = 64 << 10


class Request(Generic[Answer]):
    """Its parameter is the type of the answer. For a request that streams, it is `None`."""


# The sandbox as a whole.


@message
class Start(Request[None]):
    identity: Identity
    workdir: str
    home: str
    cpus: float
    memory: int
    ram_disks: Sequence[str]
    watch_memory: bool
    """The backend cannot limit the sandbox's memory, so the proctor must."""
    rlimits: Sequence[tuple[int, int]]
    hosts: Sequence[tuple[str, str]] = ()
    has_student: bool = True
    processes: int = 0
    disk: int = 0
    """The proctor keeps these two limits only under gVisor, where no backend can."""


@message
class SetEnv(Request[None]):
    student: Mapping[str, str]
    root: Mapping[str, str]


@message
class ReadCpuSeconds(Request[float | None]):
    """The proctor asks the host how much CPU time the sandbox has used, as seen from outside."""


@message
class ReadLoad(Request[Load]):
    pass


class SlowImport(StrEnum):
    """The modules that a backend which forks proctors does well to import once, if its runs use them."""

    PYDANTIC_CORE = "pydantic_core"
    PYDANTIC = "pydantic.main"
    FASTMCP = "fastmcp"
    MCP_OVER_HTTP = "chalk.proctor.mcp_http"
    JUDGES = "chalk.judges"


@message
class Vitals:
    """The state of a sandbox, as far as it bears on whose doing a failure is."""

    printed: str
    """What the environment's code has printed since the last vitals."""
    memory: MemoryRecord | None
    hosts_disk_was_full: bool
    """The sandbox writes to a disk that is not its own, and that disk has been seen full."""
    student_filled_a_disk: bool
    """One of its own disks was full when the last judge started."""
    waits_for_a_named_pipe: bool
    """A thread of the proctor's has opened one, and nothing has opened its other end."""
    students_threads: int
    dead_services: list[str]
    """The programs that `setup()` left running, and that have since ended."""
    slow_imports: list[SlowImport]


@message
class ReadVitals(Request[Vitals]):
    pass


# Commands, files and ports.


@message
class RunCommand(Request[None]):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str | None
    root: bool
    merge: bool


@message
class OpenTerminal(Request[None]):
    """Like `RunCommand`, on a new terminal."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str | None
    root: bool
    rows: int
    columns: int


@message
class PutFiles(Request[None]):
    target: str
    root: bool
    private: bool
    replace: bool


@message
class GetFile(Request[None]):
    path: str


@message
class Listen(Request[int]):
    """Open a loopback port. Each connection to it comes to the host as a `Connect` with this `listener`."""

    listener: int
    port: int
    address: str


@message
class HostServices(Request[None]):
    """From now on, also answer what is in `chalk.protocol.service_requests`."""


# Tools and turns.


@message
class ServeTools(Request[None]):
    """Speak MCP on this stream."""

    tools: Mapping[str, str]


@message
class ServeToolsInside(Request[str]):
    """Serve the tools in `names` on a loopback port, and answer with its URL."""

    tools: Mapping[str, str]
    names: Sequence[str]


@message
class BeginTurn(Request[None]):
    pass


@message
class EndTurn(Request[None]):
    keep_alive: bool


# The task.


@message
class BeginBuild(Request[None]):
    """Give the student the working directory, and a place to install packages in."""

    has_venv: bool


@message
class BeginTask(Request[None]):
    """Make the student's venv, and then do as for `MarkBase`."""

    has_venv: bool
    is_built: bool


@message
class StepPlan:
    """A step, without its judge."""

    instructions: str
    solution: str | list[dict[str, object]] | None
    keep_alive: bool
    weight: float
    artifacts: list[str] | None
    """Absolute paths."""
    is_episode: bool
    """It has turns in place of instructions, and `BeginEpisode` gives the first."""


@message
class NextTurn:
    """What an episode asks of the student next."""

    instructions: str
    solution: str | list[dict[str, object]] | None
    keep_alive: bool


@message
class SetUpTask(Request[None]):
    target: str
    row: Mapping[str, object]
    seed: int
    known_tools: Sequence[str]


@message
class LoadedTask:
    steps: list[StepPlan]
    printed: str
    workdir: str


@message
class ReadSteps(Request[LoadedTask]):
    marks_setup: bool
    """Note the state of the files now, as is also done if a step has artifacts."""


@message
class CheckTasks(Request[list[str | None]]):
    """Say what is wrong with each task, as far as that shows without its `setup()`."""

    tasks: Sequence[tuple[str, Mapping[str, object]]]
    known_tools: Sequence[str]


class Shortage(StrEnum):
    """What a judge found used up."""

    DISK = "disk"
    MEMORY = "memory"
    PROCESSES = "processes"
    REPLIES = "replies from another model"


@message
class BadData:
    """A judge's exception is of a kind that unexpected data causes."""

    students_files: list[str]
    """The files that the student changed, and that the judge may have read."""
    points_at_the_work: bool
    """The exception names one of those files, or quotes the student's text."""


@message
class JudgeFailure:
    message: str
    shortage: Shortage | None
    bad_data: BadData | None


@message
class Grade:
    value: float
    details: object
    metrics: dict[str, float]


@message
class Judgement:
    outcome: Grade | NextTurn | JudgeFailure
    vitals: Vitals


@message
class Judge(Request[Judgement]):
    step: int
    answer: str
    stop_reason: str
    seconds: float


@message
class BeginEpisode(Request[Judgement]):
    step: int


# Snapshots.


@message
class MarkBase(Request[None]):
    """Snapshots hold what differs from the files as they are now."""


class Part(StrEnum):
    WHOLE = "whole"
    SETUP = "setup"  # This is the state that was marked after the task's setup.
    SINCE_SETUP = "since setup"
    WITH_BASE = "with base"  # The files that have not changed are listed too.


@message
class TakeSnapshot(Request[None]):
    """Each `SnapshotBatch` is answered with the indexes of the files whose contents are wanted, which then follow."""

    part: Part
    max_bytes: int
    paths: Sequence[str] | None
    with_shells: bool
    max_entries: int


@message
class SnapshotBatch:
    entries: list[object]
    is_last: bool
    is_cut_short: bool
    lost: list[str]


@message
class RestoreFiles(Request[None]):
    """Batches of entries follow. The proctor then names the files whose contents it needs, and is sent those."""

    paths: Sequence[str] | None
    with_attributes: bool
    is_turn: bool
    """Of the store and the task's attributes, take only what the snapshot's last turn changed."""


# What the proctor asks of the host.


@message
class Connect(Request[None]):
    listener: int


@message
class ReadTranscript(Request[None]):
    pass


@message
class DescribeTools(Request[list[dict[str, object]]]):
    """Give the schemas of plain tools. Each outline is JSON."""

    outlines: list[str]


@message
class ReportCall(Request[None]):
    """A tool call from inside the sandbox. The host answers whether it may run, and is then sent its output."""

    tool: str
    arguments: dict[str, object]


@message
class AskPlugin(Request[object]):
    """Call a service that a plugin offers on the host."""

    service: str
    arguments: dict[str, object]


@message
class ReportFault(Request[None]):
    """The task's own code has raised `EnvironmentFault`."""

    text: str


@message
class EndStepAfterCall(Request[None]):
    """A tool has raised `EndStep`, and its output follows."""


@message
class RoleReply:
    text: str
    refusal: str | None
    """Why there is no text, where the messages can be the cause."""


@message
class AskRole(Request[RoleReply]):
    role: str
    messages: list[dict[str, str]]
    options: dict[str, object]

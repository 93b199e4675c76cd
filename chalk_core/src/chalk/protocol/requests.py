"""What the host and the proctor can ask of each other. A request's class is the name of its service.

`chalk.engine.sandbox` sends these, and `chalk.proctor.services` answers them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from chalk.protocol.clock import Load
from chalk.protocol.layout import Identity
from chalk.protocol.memory import MemoryRecord

Answer = TypeVar("Answer")
MAX_OUTLINE = 64 << 10


class Request(Generic[Answer]):
    """Its parameter is the type of the answer. For a request that streams, it is `None`."""


# The sandbox as a whole.


@dataclass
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


@dataclass
class SetEnv(Request[None]):
    student: Mapping[str, str]
    root: Mapping[str, str]


@dataclass
class ReadLoad(Request[Load]):
    pass


class SlowImport(StrEnum):
    """The modules that a backend which forks proctors does well to import once, if its runs use them."""

    PYDANTIC = "pydantic.main"
    FASTMCP = "fastmcp"
    MCP_OVER_HTTP = "chalk.proctor.mcp_http"
    JUDGES = "chalk.judges"


@dataclass
class Vitals:
    """The state of a sandbox, as far as it bears on whose doing a failure is."""

    printed: str
    """What the environment's code has printed since the last vitals."""
    memory: MemoryRecord | None
    hosts_disk_was_full: bool
    """The sandbox writes to a disk that is not its own, and that disk has been seen full."""
    student_filled_a_disk: bool
    """One of its own disks was full when the last judge started."""
    students_threads: int
    dead_services: list[str]
    """The programs that `setup()` left running, and that have since ended."""
    slow_imports: list[SlowImport]


@dataclass
class ReadVitals(Request[Vitals]):
    pass


# Commands, files and ports.


@dataclass
class RunCommand(Request[None]):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str | None
    root: bool
    merge: bool


@dataclass
class PutFiles(Request[None]):
    target: str
    root: bool
    private: bool
    replace: bool


@dataclass
class GetFile(Request[None]):
    path: str


@dataclass
class Listen(Request[int]):
    """Open a loopback port. Each connection to it comes to the host as a `Connect` with this `listener`."""

    listener: int
    port: int


# Tools and turns.


@dataclass
class ServeTools(Request[None]):
    """Speak MCP on this stream."""

    tools: Mapping[str, str]


@dataclass
class ServeToolsInside(Request[str]):
    """Serve the tools in `names` on a loopback port, and answer with its URL."""

    tools: Mapping[str, str]
    names: Sequence[str]


@dataclass
class BeginTurn(Request[None]):
    pass


@dataclass
class EndTurn(Request[None]):
    keep_alive: bool


# The task.


@dataclass
class StepPlan:
    """A step, without its judge."""

    instructions: str
    solution: str | list[dict[str, object]] | None
    keep_alive: bool
    weight: float


@dataclass
class LoadedTask:
    steps: list[StepPlan]
    printed: str


@dataclass
class LoadTask(Request[LoadedTask]):
    target: str
    row: Mapping[str, object]
    seed: int
    known_tools: Sequence[str]
    venv: bool


@dataclass
class CheckTasks(Request[list[str | None]]):
    """Say what is wrong with each task, as far as that shows without its `setup()`."""

    tasks: Sequence[tuple[str, Mapping[str, object]]]
    known_tools: Sequence[str]


class Shortage(StrEnum):
    """What a judge found used up."""

    DISK = "disk"
    MEMORY = "memory"
    PROCESSES = "processes"


@dataclass
class JudgeFailure:
    message: str
    shortage: Shortage | None


@dataclass
class Grade:
    value: float
    details: object
    metrics: dict[str, float]


@dataclass
class Judgement:
    outcome: Grade | JudgeFailure
    vitals: Vitals


@dataclass
class Judge(Request[Judgement]):
    step: int
    answer: str
    seconds: float


# What the proctor asks of the host.


@dataclass
class Connect(Request[None]):
    listener: int


@dataclass
class ReadTranscript(Request[None]):
    pass


@dataclass
class DescribeTools(Request[list[dict[str, object]]]):
    """Give the schemas of plain tools. Each outline is JSON."""

    outlines: list[str]


@dataclass
class ReportCall(Request[None]):
    """A tool call from inside the sandbox. The host answers whether it may run, and is then sent its output."""

    tool: str
    arguments: dict[str, object]


@dataclass
class AskPlugin(Request[object]):
    """Call a service that a plugin offers on the host."""

    service: str
    arguments: dict[str, object]

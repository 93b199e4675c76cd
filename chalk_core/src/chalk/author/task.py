"""A task: steps for the student, and a judge for each."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from chalk.author.attempt import Attempt
    from chalk.author.service import Service


@dataclass(frozen=True)
class Score:
    """A judge's verdict, with anything JSON can hold as its explanation."""

    value: float
    details: Any = None
    metrics: Mapping[str, float | None] | None = None
    """Named numbers to report beside the score, which they do not change."""


Verdict = float | bool | Score
Judge = Callable[["Attempt"], Verdict | Awaitable[Verdict]]


@dataclass(frozen=True)
class Step:
    instructions: str
    judge: Judge
    solution: str | Sequence[Mapping[str, Any]] | None = None
    """A shell command, or a list of script entries, that earns full marks."""
    keep_alive: bool = False
    """Leave the student's processes running for the judge, to grade a live service."""
    weight: float = 1
    """How much this step counts in the run's score, which is the weighted mean of the steps'."""
    artifacts: Sequence[str] | None = None
    """Judge in a fresh sandbox, which gets these files and folders and nothing else of the student's."""


@dataclass(frozen=True)
class Limits:
    """What ends a step early. The work is graded all the same."""

    seconds: float = 3600  # for each step
    turns: int | None = None  # model calls, for each step
    tool_calls: int | None = None  # for each step
    tokens: int | None = None  # for the run
    cost_usd: float | None = None  # for the run
    setup_seconds: float = 600
    judge_seconds: float = 600


@dataclass(frozen=True)
class Resources:
    """What a sandbox needs. Whatever is None comes from the settings."""

    cpus: float | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    processes: int | None = None
    gpus: int = 0


@dataclass(frozen=True)
class Repo:
    """A git repository to start from. Only `commit` and its ancestors enter the sandbox."""

    source: str
    commit: str = "HEAD"


class Task:
    """Subclass this in `src/environment/tasks/`.

    A row of `instances()` overrides any attribute from `system_prompt` to `resources` by having a key of that
    name. Each may also be a property. Paths are relative to the project.

    A task that reacts to its student has `async def play(self, episode)` in place of `steps`.
    """

    id: ClassVar[str]
    system_prompt: str | None = None
    image: str | None = None
    dockerfile: str | None = None
    student_dependencies: Sequence[str] | None = None
    workdir: str | None = None
    repo: Repo | Mapping[str, str] | None = None
    build_cmd: str | None = None
    services: "Mapping[str, Service | Mapping[str, Any]] | None" = None
    student_data: str | None = None
    root_data: str | None = None
    limits: Limits | Mapping[str, Any] = Limits()
    resources: Resources | Mapping[str, Any] = Resources()

    row: Mapping[str, Any] = {}
    seed: int = 0
    """The run's seed, with which `random` is seeded before `setup()`. The student cannot learn it."""

    @classmethod
    def instances(cls) -> Iterable[Mapping[str, Any]] | None:
        """For a dataset: JSON rows, each with an `id`. Runs on the host; a sandbox gets one row."""
        return None

    @property
    def tools(self) -> Sequence[str]:
        return ["bash"]

    def configure_tools(self) -> None:
        """Write configs with `ToolConfigWriter`. Runs before the tools are registered."""

    def setup(self) -> None:
        """Runs in the sandbox, as root, before the student."""

    @property
    def steps(self) -> Sequence[Step]:
        raise NotImplementedError(f"{type(self).__name__} defines no `steps`")


def has_play(task_class: type[Task]) -> bool:
    """Whether it defines `play`, and no nearer class defines `steps`."""
    for base in task_class.__mro__:
        if "steps" in vars(base) and base is not Task:
            return False
        if "play" in vars(base):
            return inspect.iscoroutinefunction(vars(base)["play"])
    return False


def has_work(task_class: type[Task]) -> bool:
    return task_class.steps is not Task.steps or has_play(task_class)


def instantiate(task_class: type[Task], row: Mapping[str, Any], seed: int = 0) -> Task:
    """A task that knows its row and its seed from the start, even inside an `__init__` of its own."""
    task = task_class.__new__(task_class)
    task.row = row
    has_own_seed = any("seed" in vars(base) for base in task_class.__mro__ if base is not Task)
    if not has_own_seed:
        task.seed = seed
    task_class.__init__(task)
    return task

"""A task as a loader hands it over, and the jobs that are made of it."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chalk.author.task import Limits, Repo, Resources
from chalk.engine.scoring import Graded, mean_score
from chalk.protocol.errors import UsageError
from chalk.protocol.layout import Identity

if TYPE_CHECKING:
    from chalk.engine.contracts.service import ServiceSpec
    from chalk.engine.desk import Desk
    from chalk.engine.settings import Settings
    from chalk.engine.store import Result
    from chalk.jobs.grading import Grading
    from chalk.protocol.requests import Grade


class Course:
    """A task loader subclasses this for a format with rules of its own.

    One instance serves all the runs of its task, and is pickled with it. Once the student has acted, a `Fault`
    from `before_turn` scores the remaining steps 0, if it does not also happen with the task's own solution.
    """

    def narrow(self, settings: "Settings") -> "Settings":
        """The settings for this task's sandbox."""
        return settings

    async def before_turn(self, desk: "Desk", index: int) -> None:
        """Called before the student is given a step."""

    async def after_turn(self, desk: "Desk", index: int) -> None:
        """Called once the student's turn has ended, before the step is judged."""

    async def grade(self, grading: "Grading") -> "Grade":
        """Grade a step that is judged in the student's sandbox."""
        return await grading.judge()

    def limits_for(self, limits: Limits, index: int) -> Limits:
        """The limits of one step, given the task's."""
        return limits

    def judges_task(self, task: "TaskSpec", index: int) -> "TaskSpec | None":
        """For a step with artifacts: the task whose sandbox and judge grade them, if that is not `task` itself."""
        return None

    def judges_tasks(self, task: "TaskSpec") -> Sequence["TaskSpec"]:
        """All that `judges_task` gives, so that they are checked and built before the student starts."""
        return ()

    def is_over(self, steps: Graded) -> bool:
        """Whether to leave the remaining steps out."""
        return False

    def score(self, steps: Graded) -> float:
        return mean_score(steps)


@dataclass(frozen=True)
class Upload:
    source: Path
    target: str


@dataclass(frozen=True, slots=True)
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
    student_dependencies: tuple[str, ...] | None = None
    """In place of the setting of that name."""
    workdir: str | None = None
    repo: Repo | None = None
    build_cmd: str | None = None
    services: Sequence["ServiceSpec"] = ()
    hosts: tuple[tuple[str, str], ...] = ()
    """Names for the sandbox's `/etc/hosts`, each with an address on its loopback."""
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
    given_row: dict[str, Any] | None = None
    """Its row, if that came from a caller. Its id is then not enough to find the task again."""


class BrokenTasks(UsageError):
    """Some tasks could not be loaded. The others can still be run by name."""

    def __init__(self, problems: list[str], sound: list[TaskSpec]) -> None:
        super().__init__("\n".join(problems))
        self.sound = sound


@dataclass(frozen=True)
class Job:
    """One run to make. It can be pickled."""

    task: TaskSpec
    settings: "Settings"
    dir: Path
    number: int = 1
    """Which of this task's runs it is."""


TaskLoader = Callable[[Path, "Settings"], Sequence[TaskSpec] | None]
"""The tasks at a path, or None when the path is not in this loader's format."""

Executor = Callable[[Iterable[Job], "Settings", int | None], AsyncIterator["Result"]]
"""Runs jobs, at most so many at once, and yields each result when it is ready. It leaves each job's files in
`job.dir`, and stops every run when it is closed."""

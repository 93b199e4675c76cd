"""What a task's `Course` is given to grade a step with."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from chalk.engine.contracts.task import TaskSpec
from chalk.engine.desk import Desk
from chalk.protocol.requests import Grade
from chalk.snapshots import ContentStore


@dataclass(frozen=True)
class Grading:
    task: TaskSpec
    index: int
    desk: Desk
    store: ContentStore
    """For snapshots that need not outlast the run."""
    judge: Callable[[], Awaitable[Grade]]
    """Runs the step's judge in the desk's sandbox."""
    control: Callable[[TaskSpec], AbstractAsyncContextManager["Grading"]]
    """Opens a fresh sandbox with no student, in which that task has been set up."""

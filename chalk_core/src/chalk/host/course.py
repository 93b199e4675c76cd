"""The host's part in a task's steps."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chalk.host.desk import Desk
    from chalk.host.settings import Settings

Graded = Sequence[Mapping[str, Any]]
"""The steps graded so far, as in `Result.steps`."""


class Course:
    """A task loader subclasses this for a format with rules of its own.

    One instance serves all the runs of its task, and is pickled with it. Once the student has acted, a `Fault`
    from `before_turn` counts as the student's doing, and scores the remaining steps 0.
    """

    def narrow(self, settings: "Settings") -> "Settings":
        """The settings for this task's sandbox."""
        return settings

    async def before_turn(self, desk: "Desk", index: int) -> None:
        """Called before the student is given a step."""

    def is_over(self, steps: Graded) -> bool:
        """Whether to leave the remaining steps out."""
        return False

    def score(self, steps: Graded) -> float:
        return sum(float(step["score"]) for step in steps) / len(steps)

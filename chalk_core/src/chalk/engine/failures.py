"""The ways in which a call to a living sandbox fails. `blame.py` decides whose doing each is."""

from chalk.protocol.errors import Fault
from chalk.protocol.requests import JudgeFailure


class Unresponsive(Fault):
    """The proctor took too long, on a clock that ran only while the sandbox could have the CPU."""

    def __init__(self, message: str, was_crowded: bool = False, was_throttled: bool = False) -> None:
        super().__init__(message)
        self.was_crowded = was_crowded
        """Whether the student's own processes were taking all of the sandbox's CPU time."""
        self.was_throttled = was_throttled
        """Whether the sandbox was at its limit of CPU time, while the proctor could not even say who was using it."""


class JudgeFailed(Fault):
    """The judge raised an exception, or returned no score."""

    def __init__(self, failure: JudgeFailure) -> None:
        super().__init__(failure.message)
        self.shortage = failure.shortage
        self.bad_data = failure.bad_data

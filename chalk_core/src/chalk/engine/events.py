"""The events that the engine writes to a transcript. A plugin adds types of its own with `Transcript.emit`."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

from chalk.protocol.decoding import message


class Event:
    type: ClassVar[str]


@message
class RunStart(Event):
    type = "run_start"
    format: int
    task: str
    number: int
    agent: str | None
    model: str | None


@message
class StepStart(Event):
    type = "step_start"
    step: int


@message
class Message(Event):
    type = "message"
    role: Literal["system", "user", "assistant"]
    text: str


@message
class ToolsOffered(Event):
    type = "tools"
    tools: Sequence[Mapping[str, object]]


@message
class ToolCall(Event):
    type = "tool_call"
    id: str
    tool: str
    arguments: object


@message
class ToolResult(Event):
    type = "tool_result"
    id: str
    tool: str
    text: str
    is_error: bool
    seconds: float


@message
class RoleSaid(Event):
    """What a model other than the student answered to the task's code."""

    type = "role_reply"
    name: str
    text: str
    asked: str
    """A digest of the messages that it was given."""


@message
class Log(Event):
    type = "log"
    text: str


@message
class Bug(Event):
    """An exception in Chalk or in a plugin."""

    type = "bug"
    traceback: str


@message
class StepEnd(Event):
    type = "step_end"
    step: int


@message
class Blamed(Event):
    """Whose doing a failure was found to be, and from what."""

    type = "blame"
    party: str
    evidence: Sequence[str]


@message
class RunEnd(Event):
    type = "run_end"
    status: str
    score: float | None
    error: str | None

"""The events that the engine writes to a transcript. A plugin adds types of its own with `Transcript.emit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal


class Event:
    type: ClassVar[str]


@dataclass
class RunStart(Event):
    type = "run_start"
    format: int
    task: str
    number: int
    agent: str | None
    model: str | None


@dataclass
class StepStart(Event):
    type = "step_start"
    step: int


@dataclass
class Message(Event):
    type = "message"
    role: Literal["system", "user", "assistant"]
    text: str


@dataclass
class ToolsOffered(Event):
    type = "tools"
    tools: Sequence[Mapping[str, object]]


@dataclass
class ToolCall(Event):
    type = "tool_call"
    id: str
    tool: str
    arguments: object


@dataclass
class ToolResult(Event):
    type = "tool_result"
    id: str
    tool: str
    text: str
    is_error: bool
    seconds: float


@dataclass
class Log(Event):
    type = "log"
    text: str


@dataclass
class Bug(Event):
    """An exception in Chalk or in a plugin."""

    type = "bug"
    traceback: str


@dataclass
class StepEnd(Event):
    type = "step_end"
    step: int


@dataclass
class Blamed(Event):
    """Whose doing a failure was found to be, and from what."""

    type = "blame"
    party: str
    evidence: Sequence[str]


@dataclass
class RunEnd(Event):
    type = "run_end"
    status: str
    score: float | None
    error: str | None

"""What a client may send. Any other field is refused, so no setting can come in by this way."""

import json
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from chalk.sdk import FINISHED
from chalk_serve.errors import RequestError
from chalk_serve.protocol import Code, Json

T = TypeVar("T", bound=BaseModel)


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ClientMessage(_Closed):
    type: str
    data: Json = {}
    id: int | None = None


class ResetRequest(_Closed):
    task_id: str | None = Field(None, max_length=4096)
    row: Json | None = None
    seed: int | None = Field(None, ge=0)
    snapshot: str | None = None
    clock: Literal["all", "calls"] | None = None
    episode_id: str | None = Field(None, max_length=255)


class _Action(_Closed):
    metadata: Json = {}
    """Every action of OpenEnv's has this. It is not used."""


class ListToolsAction(_Action):
    type: Literal["list_tools"]


class CallToolAction(_Action):
    type: Literal["call_tool"]
    tool_name: str
    arguments: Any = None
    """A model wrote them. If they are wrong it gets an error result, and the request does not fail."""
    call_id: str | None = None


class RecordCallAction(_Action):
    type: Literal["record_call"]
    tool_name: str
    arguments: Any = None
    output: str
    is_error: bool = False
    call_id: str | None = None


class SayAction(_Action):
    type: Literal["say"]
    text: str
    role: Literal["assistant", "user", "system"] = "assistant"
    reasoning: str | None = None
    prompt_token_ids: list[int] | None = None
    completion_token_ids: list[int] | None = None
    logprobs: list[float] | None = None


class EndStepAction(_Action):
    type: Literal["end_step"]
    answer: str | None = None
    stop_reason: str = Field(FINISHED, max_length=255)


class SnapshotAction(_Action):
    type: Literal["snapshot"]


Action = ListToolsAction | CallToolAction | RecordCallAction | SayAction | EndStepAction | SnapshotAction


class StepRequest(_Closed):
    action: Action = Field(discriminator="type")


class _RpcParameters(_Closed):
    session_id: str | None = None
    name: str = ""
    arguments: Any = None


class Rpc(_Closed):
    jsonrpc: Literal["2.0"]
    method: str
    params: _RpcParameters = _RpcParameters()
    id: int | str | None = None


class TaskQuery(_Closed):
    split: str
    index: int = 0
    start: int | None = None
    stop: int | None = None


def parse(kind: type[T], text: str | bytes) -> T:
    try:
        # Unlike pydantic's parser, this one takes the half of a surrogate pair that a model may write.
        plain = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"The request is not JSON: {error}.", Code.INVALID_JSON) from None
    return kind.model_validate(plain)

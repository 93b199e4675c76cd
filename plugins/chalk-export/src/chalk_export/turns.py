"""A run's events, gathered into the turns of a conversation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from chalk.sdk import STUDENTS_ROUTES, ToolOutput

Json = dict[str, Any]
TOKEN_FIELDS = ("prompt_token_ids", "completion_token_ids", "logprobs")


@dataclass
class Turn:
    role: str
    time: float
    text: str = ""
    reasoning: str = ""
    model_call: Json = field(default_factory=dict)
    calls: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)

    @property
    def tokens(self) -> Json:
        return {name: self.model_call[name] for name in TOKEN_FIELDS if self.model_call.get(name) is not None}


def gather(events: Iterable[Json]) -> list[Turn]:
    turns: list[Turn] = []
    asked_in: dict[str, Turn] = {}
    for event in events:
        kind = event["type"]
        if kind == "tool_result" and event["id"] in asked_in:
            asked_in.pop(event["id"]).results.append(event)
        if kind not in ("message", "model_call", "tool_call") or event.get("route") not in (None, *STUDENTS_ROUTES):
            continue
        if not turns or _begins_turn(event, turns[-1]):
            turns.append(Turn(event.get("role", "assistant"), event["time"]))
        turn = turns[-1]
        if kind == "model_call":
            turn.model_call = event
        elif kind == "tool_call":
            turn.calls.append(event)
            asked_in[event["id"]] = turn
        else:
            turn.text = "\n\n".join(filter(None, [turn.text, event["text"]]))
            turn.reasoning = "\n\n".join(filter(None, [turn.reasoning, event.get("reasoning")]))
    return turns


def tool_definitions(events: Iterable[Json]) -> list[Json] | None:
    """The tools that the student was offered, in OpenAI's form. None for an agent that did not list them."""
    listed = next((event["tools"] for event in events if event["type"] == "tools"), None)
    functions = (
        {"name": tool["name"], "description": tool.get("description") or "", "parameters": tool["inputSchema"]}
        for tool in listed or ()
    )
    return [{"type": "function", "function": function} for function in functions] or None


def _begins_turn(event: Json, last: Turn) -> bool:
    if event["type"] == "model_call" or {last.role, event.get("role", "assistant")} != {"assistant"}:
        return True
    # The calls of one reply may be made one after another, with each result in between.
    return bool(last.results) and not (event["type"] == "tool_call" and last.model_call)


def images(result: Json) -> list[tuple[str, str]]:
    """The media type and the data URL of each image that the model saw in a tool's result."""
    blocks = result.get("content") or []
    if result["text"] == ToolOutput(blocks[:1]).text:  # some agents pass on the first block alone
        blocks = blocks[:1]
    blocks = [block for block in blocks if block.get("type") == "image"]
    return [(kind := str(block.get("mimeType")), f"data:{kind};base64,{block.get('data')}") for block in blocks]

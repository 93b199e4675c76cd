"""What a scripted model can answer, and each answer's form in the three APIs."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from chalk_gateway.models.apis import Json


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    """A string is sent as it is, so it can be malformed."""
    namespace: str | None = None
    """For the Responses API, where tools can be grouped."""
    freeform: bool = False
    """For the Responses API, where a `custom` tool takes text in place of JSON."""

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    input_tokens: int = 100
    """Cached ones included."""
    output_tokens: int = 10
    cached_tokens: int = 0
    stop: str | None = None
    """The API's own word for why the answer ended, if not the usual one."""
    usage: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the answer's `usage`, in the API's own form."""
    prompt_ids: Sequence[int] = ()
    """With `completion_ids`, what a chat completion gives when asked for ids. By default they count up from 0."""
    completion_ids: Sequence[int] = ()

    @classmethod
    def with_ids(cls, prompt: Sequence[int], completion: Sequence[int], text: str = "", **more: Any) -> "Say":
        """An answer whose usage agrees with its ids."""
        counts: Json = {"input_tokens": len(prompt), "output_tokens": len(completion)}
        return cls(text, prompt_ids=prompt, completion_ids=completion, **counts, **more)


@dataclass(frozen=True)
class Error:
    status: int
    message: str = "A scripted error."
    headers: Mapping[str, str] = field(default_factory=dict)
    provoked: bool | None = None
    """Whether only this request fails, so that the gateway's probe works. By default, for 400, 413 and 422."""


@dataclass(frozen=True)
class Stall:
    midway: bool = False
    provoked: bool = False


@dataclass(frozen=True)
class Raw:
    """An answer exactly as some server words it."""

    body: object = None
    events: Sequence[Json] = ()
    """A stream, in place of `body`."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    cut: bool = False
    """Whether the connection breaks after the events."""


Reply = str | Call | Say | Error | Stall | Raw


def _id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def messages(say: Say, request: Json) -> Iterator[Json]:
    """Like the other two: the events of a stream, or else the whole answer."""
    blocks: list[Json] = []
    if say.reasoning:
        blocks.append({"type": "thinking", "thinking": say.reasoning, "signature": "signed"})
    if say.text:
        blocks.append({"type": "text", "text": say.text})
    for call in say.calls:
        blocks.append({"type": "tool_use", "id": _id("toolu"), "name": call.name, "input": call.arguments})
    usual_stop = "tool_use" if say.calls else "end_turn"
    stop = {"stop_reason": say.stop or usual_stop, "stop_sequence": None}
    usage = {"input_tokens": say.input_tokens - say.cached_tokens, "cache_read_input_tokens": say.cached_tokens}
    usage |= say.usage
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
    if not request.get("stream"):
        yield {**message, **stop, "content": blocks, "usage": usage | {"output_tokens": say.output_tokens}}
        return
    start = {**message, **dict.fromkeys(stop), "content": [], "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(blocks):
        kind = block["type"]
        if kind == "tool_use":
            empty: Json = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": part} for part in _halves(Call("", block["input"]).text)
            ]
        else:
            empty = dict.fromkeys(block.keys() - {"type"}, "")
            deltas = [{"type": f"{kind}_delta", kind: part} for part in _halves(block[kind])]
            if kind == "thinking":
                deltas.append({"type": "signature_delta", "signature": "signed"})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": say.output_tokens}}
    yield {"type": "message_stop"}


def chat(say: Say, request: Json) -> Iterator[Json]:
    calls: list[Json] = [
        {"id": _id("call"), "type": "function", "function": {"name": call.name, "arguments": call.text}}
        for call in say.calls
    ]
    usage = {
        "prompt_tokens": say.input_tokens,
        "completion_tokens": say.output_tokens,
        "total_tokens": say.input_tokens + say.output_tokens,
        "prompt_tokens_details": {"cached_tokens": say.cached_tokens},
        **say.usage,
    }
    head: Json = {"id": _id("chatcmpl"), "object": "chat.completion", "created": 1, "model": request["model"]}
    usual_stop = "tool_calls" if calls else "stop"
    end: Json = {"index": 0, "finish_reason": say.stop or usual_stop}
    if request.get("return_token_ids"):  # as vLLM gives them
        head["prompt_token_ids"] = list(say.prompt_ids or range(say.input_tokens))
        end["token_ids"] = list(say.completion_ids or range(say.output_tokens))
    if request.get("logprobs"):
        end["logprobs"] = {"content": [{"token": "x", "logprob": -0.5, "top_logprobs": []}] * say.output_tokens}
    opening = {"role": "assistant"}
    if say.reasoning:
        opening["reasoning_content"] = say.reasoning
    if not request.get("stream"):
        message: Json = {**opening, "content": say.text or None}
        if calls:
            message["tool_calls"] = calls
        yield {**head, "choices": [end | {"message": message}], "usage": usage}
        return
    head["object"] = "chat.completion.chunk"
    deltas: list[Json] = [opening, *({"content": part} for part in _halves(say.text) if part)]
    for index, call in enumerate(calls):
        deltas.append({"tool_calls": [{**call, "index": index, "function": call["function"] | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": part}}]}
            for part in _halves(call["function"]["arguments"])
        ]
    yield from ({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    yield {**head, "choices": [end | {"delta": {}}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": usage}


def _output_items(say: Say, request: Json) -> Iterator[Json]:
    if say.reasoning:
        item: Json = {
            "type": "reasoning",
            "id": _id("rs"),
            "summary": [{"type": "summary_text", "text": say.reasoning}],
        }
        if "reasoning.encrypted_content" in request.get("include", ()):
            item["encrypted_content"] = "sealed"
        yield item
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        yield {"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed", "content": content}
    for call in say.calls:
        item = {"id": _id("fc"), "call_id": _id("call"), "name": call.name}
        if call.freeform:
            item |= {"type": "custom_tool_call", "input": call.text}
        else:
            item |= {"type": "function_call", "arguments": call.text}
        if call.namespace:
            item["namespace"] = call.namespace
        yield item


def responses(say: Say, request: Json) -> Iterator[Json]:
    items = list(_output_items(say, request))
    usage = {
        "input_tokens": say.input_tokens,
        "input_tokens_details": {"cached_tokens": say.cached_tokens},
        "output_tokens": say.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": say.input_tokens + say.output_tokens,
        **say.usage,
    }
    head = {"id": _id("resp"), "object": "response", "created_at": 1, "model": request["model"]}
    whole: Json = {**head, "status": "completed", "incomplete_details": None, "output": items, "usage": usage}
    if say.stop:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": say.stop}}
    if not request.get("stream"):
        yield whole
        return
    yield {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}
    for index, item in enumerate(items):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}

"""Chat completions, as OpenAI, vLLM, llama.cpp and others serve them."""

import functools
import json
import secrets
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from openai import AsyncOpenAI

from chalk.sdk import ToolOutput
from chalk_agent_builtin.conversation import (
    Conversation,
    Json,
    Message,
    ToolCall,
    data_url,
    describe,
    image_in,
    text_of,
)

_REASONING = ("reasoning_content", "reasoning")  # servers differ
_ENDINGS: dict[str | None, Any] = {"length": "cut_short", "content_filter": "refused"}


class OpenAIConversation(Conversation):
    @functools.cached_property
    def _client(self) -> AsyncOpenAI:
        return AsyncOpenAI(**self.client_options("/v1"))


class Chat(OpenAIConversation):
    async def _ask(self, tools: Sequence[Json]) -> Message:
        body: Json = {"messages": [{"role": "system", "content": self.system}] * bool(self.system) + self.messages}
        if tools:
            body["tools"] = [{"type": "function", "function": describe(tool, "parameters")} for tool in tools]
        # As `extra_body`, the conversation is spared the client's slow walk over every message at every call.
        create: Any = functools.partial(
            self._client.chat.completions.create, model=self.model, messages=[], extra_body=body
        )
        parts: list[tuple[Any, str | None]]
        if self.stream:
            parts = [
                (each.delta, each.finish_reason)
                async for chunk in await create(stream=True)
                for each in chunk.choices or ()
            ]
        else:
            parts = [(each.message, each.finish_reason) for each in (await create()).choices]
        texts, calls = _join([part for part, _ in parts if part])
        reasoning = {name: texts[name] for name in _REASONING if texts[name]}
        message: Json = {"role": "assistant", "content": texts["content"], **reasoning}
        if calls:
            message["tool_calls"] = [_as_sent(call) for call in calls]
        self.messages.append(message)
        finish = next((reason for _, reason in reversed(parts) if reason), None)
        ending: Any = "refused" if texts["refusal"] else _ENDINGS.get(finish, "whole")
        return Message(texts["content"] or texts["refusal"], next(iter(reasoning.values()), ""), calls, ending)

    def add_results(self, results: Sequence[tuple[ToolCall, ToolOutput]]) -> None:
        images = []
        for call, output in results:
            if image := image_in(output):  # a tool's message holds only text
                images.append({"type": "image_url", "image_url": {"url": data_url(image)}})
            text = "The image is in the next message." if image else text_of(output)
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        if images:
            self.messages.append({"role": "user", "content": images})


def _join(parts: list[Any]) -> tuple[dict[str, str], list[ToolCall]]:
    """A message's texts and calls, from its pieces or from the whole of it."""
    names = ("content", "refusal", *_REASONING)
    texts = {name: "".join(_text(getattr(part, name, None)) for part in parts) for name in names}
    pieces = defaultdict(list)
    for part in parts:
        for position, piece in enumerate(part.tool_calls or ()):
            pieces[position if (index := getattr(piece, "index", None)) is None else index].append(piece)
    calls = []
    for group in pieces.values():
        functions = [piece.function for piece in group if piece.function]
        id = next((piece.id for piece in group if piece.id), f"call_{secrets.token_hex(8)}")
        name = next((function.name for function in functions if function.name), "unnamed")
        arguments = (function.arguments or "" for function in functions)  # some servers send them parsed
        calls.append(ToolCall.parse(id, name, "".join(a if isinstance(a, str) else json.dumps(a) for a in arguments)))
    return texts, calls


def _text(content: object) -> str:
    """Some servers give a list of blocks."""
    if isinstance(content, list):
        return "".join(_text(block.get("text")) for block in content if isinstance(block, dict))
    return content if isinstance(content, str) else ""


def _as_sent(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.as_json()}}

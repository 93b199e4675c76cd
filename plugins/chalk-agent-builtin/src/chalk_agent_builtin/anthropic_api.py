"""Anthropic's Messages API."""

import functools
from collections.abc import Sequence

from anthropic import AsyncAnthropic

from chalk.sdk import ToolOutput
from chalk_agent_builtin.conversation import (
    Conversation,
    Json,
    ModelMessage,
    RequestedCall,
    describe,
    ending_of,
    image_in,
    text_of,
)

_MAX_TOKENS = 32_000
_CACHED = {"cache_control": {"type": "ephemeral"}}


class Messages(Conversation):
    @functools.cached_property
    def _client(self) -> AsyncAnthropic:
        return AsyncAnthropic(**self.client_options())

    async def _ask(self, tools: Sequence[Json]) -> ModelMessage:
        body: Json = {"messages": _with_cache_mark(self.messages)}
        if self.system:
            body["system"] = [{"type": "text", "text": self.system, **_CACHED}]
        if tools:
            body["tools"] = [describe(tool, "input_schema") for tool in tools]
        self.transport.fields = body
        async with self._client.messages.stream(model=self.model, max_tokens=_MAX_TOKENS, messages=[]) as stream:
            try:
                answer = await stream.get_final_message()
            except ValueError:
                return ModelMessage(ending="malformed")
        calls = [
            RequestedCall(block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"
        ]
        if not all(isinstance(call.arguments, dict) for call in calls):  # the API would not take such a message back
            return ModelMessage(ending="malformed")
        content = [
            block.to_dict(mode="json", exclude_none=True)
            for block in answer.content
            if block.type != "text" or block.text.strip()
        ]
        if content:
            self.messages.append({"role": "assistant", "content": content})
        return ModelMessage(
            "\n".join(block.text for block in answer.content if block.type == "text"),
            "\n".join(block.thinking for block in answer.content if block.type == "thinking"),
            calls,
            ending_of(answer.stop_reason),
        )

    def add_results(self, results: Sequence[tuple[RequestedCall, ToolOutput]]) -> None:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "is_error": output.is_error, "content": [_block(output)]}
            for call, output in results
        ]
        self.messages.append({"role": "user", "content": blocks})


def _with_cache_mark(messages: list[Json]) -> list[Json]:
    """The mark moves to the end each time, so each call reads all that came before from the cache."""
    *earlier, last = messages
    if last["role"] == "assistant":  # a paused turn has to go back unchanged
        return list(messages)
    blocks = last["content"]
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    return [*earlier, last | {"content": [*blocks[:-1], blocks[-1] | _CACHED]}]


def _block(output: ToolOutput) -> Json:
    image = image_in(output)
    if image:
        return {"type": "image", "source": {"type": "base64", "media_type": image["mimeType"], "data": image["data"]}}
    return {"type": "text", "text": text_of(output)}

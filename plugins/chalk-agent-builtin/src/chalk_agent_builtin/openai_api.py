"""Chat completions, as OpenAI, vLLM, llama.cpp and others serve them."""

import functools
import itertools
import secrets
from collections.abc import Sequence

from openai import AsyncOpenAI

from chalk.sdk import ToolOutput
from chalk_agent_builtin.chat_pieces import join_message
from chalk_agent_builtin.conversation import (
    Conversation,
    Json,
    ModelMessage,
    RequestedCall,
    data_url,
    describe,
    ending_of,
    image_in,
    text_of,
)
from chalk_gateway import ModelCallError

_REASONING = ("reasoning_content", "reasoning")  # servers differ
_ONLY_IN_ANSWERS = ("index", "annotations", "refusal", "tool_calls")
_STANDARD_FIELDS = ("role", "content", "tool_calls", "id", "type", "function")
_NO_USER_AFTER_TOOL = "role 'user' after role 'tool'"


class OpenAIConversation(Conversation):
    @functools.cached_property
    def _client(self) -> AsyncOpenAI:
        return AsyncOpenAI(**self.client_options("/v1"))


class Chat(OpenAIConversation):
    async def _ask(self, tools: Sequence[Json]) -> ModelMessage:
        choices = await self._choices(tools)
        whole = join_message([choice.get("delta") or choice.get("message") or {} for choice in choices])
        calls = [_call_in(call) for call in whole["tool_calls"]]
        self.messages.append(_as_sent(whole, calls))
        last = next((choice for choice in reversed(choices) if choice.get("finish_reason")), {})
        ending = ending_of(last.get("finish_reason"), last.get("native_finish_reason"))
        declined = _text(whole.get("refusal"))
        text = _text(whole.get("content")) or declined
        return ModelMessage(text, _reasoning_in(whole), calls, "refused" if declined else ending)

    async def _choices(self, tools: Sequence[Json]) -> list[Json]:
        """The pieces of the answer, or the whole of it."""
        messages = list(self.messages)
        if self.system:
            messages.insert(0, {"role": "system", "content": self.system})
        body: Json = {"messages": messages}
        if tools:
            body["tools"] = [{"type": "function", "function": describe(tool, "parameters")} for tool in tools]
        self.transport.fields = body
        create = self._client.chat.completions.create
        if not self.stream:
            answer = await create(model=self.model, messages=[])
            return [choice.to_dict(warnings=False) for choice in answer.choices]
        chunks = await create(model=self.model, messages=[], stream=True)
        return [choice.to_dict(warnings=False) async for chunk in chunks for choice in chunk.choices or ()]

    def add_results(self, results: Sequence[tuple[RequestedCall, ToolOutput]]) -> None:
        images = []
        for call, output in results:
            image = image_in(output)
            if image:  # a tool's message holds only text
                images.append({"type": "image_url", "image_url": {"url": data_url(image)}})
                text = "The image is in the next message."
            else:
                text = text_of(output)
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        if images:
            self.messages.append({"role": "user", "content": images})

    def adapt(self, error: ModelCallError) -> bool:
        if _NO_USER_AFTER_TOOL in error.text:  # Mistral's rule
            return self._speak_after_results()
        return self._drop_rejected_fields(error)

    def _speak_after_results(self) -> bool:
        roles = [message["role"] for message in self.messages]
        places = [place for place, pair in enumerate(itertools.pairwise(roles), 1) if pair == ("tool", "user")]
        for place in reversed(places):
            self.messages.insert(place, {"role": "assistant", "content": "I have the results."})
        return bool(places)

    def _drop_rejected_fields(self, error: ModelCallError) -> bool:
        """Some servers do not take back a field that they sent."""
        said = [message for message in self.messages if message["role"] == "assistant"]
        holders = said + [call for message in said for call in message.get("tool_calls", ())]
        unusual = {name for holder in holders for name in holder if name not in _STANDARD_FIELDS}
        rejected = [name for name in unusual if error.rejects_field(name)]
        for holder, name in itertools.product(holders, rejected):
            holder.pop(name, None)
        return bool(rejected)


def _call_in(call: Json) -> RequestedCall:
    function = call["function"]
    made_up_id = secrets.token_hex(5)[:9]  # Mistral's models take only ids of nine letters and digits
    return RequestedCall.parse(
        call.get("id") or made_up_id, function.get("name") or "unnamed", function.get("arguments")
    )


def _as_sent(whole: Json, calls: Sequence[RequestedCall]) -> Json:
    message = {name: value for name, value in whole.items() if name not in _ONLY_IN_ANSWERS and value != []}
    message["role"] = "assistant"
    # Mistral and Gemini refuse a message that has neither words nor calls.
    message["content"] = whole.get("content") or ("" if calls else "(empty)")
    if calls:
        message["tool_calls"] = [
            {**came, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.as_json()}}
            for came, call in zip(whole["tool_calls"], calls, strict=True)
        ]
    return message


def _reasoning_in(message: Json) -> str:
    for name in _REASONING:
        if message.get(name):
            return _text(message[name])
    return _text(message.get("content"), "thinking") or _text(message.get("reasoning_details"))


def _text(content: object, field: str = "text") -> str:
    """Some servers give a list of blocks, each with its words in `field`."""
    if isinstance(content, list):
        return "".join(_text(block.get(field)) for block in content if isinstance(block, dict))
    if isinstance(content, str) and field == "text":
        return content
    return ""

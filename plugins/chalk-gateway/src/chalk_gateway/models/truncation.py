"""Notices when Ollama has cut a conversation down to fit its context, which nothing in its answer says.

It drops the oldest messages that are not the system's, and then tokens from the start of what is left. So if more words
in the oldest message do not raise its count of the prompt's tokens, the model has not read that message whole.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from chalk.sdk import Desk
from chalk_gateway.models.apis import Json
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.requests import ModelRequest, messages_field
from chalk_gateway.models.tries import ModelAnswer, ModelCall, Tries

# Its chat completions name it. In its other two APIs, only the form of an answer's id does.
_FROM_OLLAMA = re.compile(rb'"fp_ollama"|"id": ?"(msg_[0-9a-f]{24}|resp_\d{1,6})"')
_SEARCHED_BYTES = 4096
_PADDING = "Read on. "
_TEMPLATES_OWN_TOKENS = 500
_NAMING_CHARACTERS = 500


@dataclass(frozen=True)
class _Size:
    characters: int
    tokens: int


class Truncation:
    def __init__(self, desk: Desk, tries: Tries) -> None:
        self._desk = desk
        self._tries = tries
        self._read_whole: dict[str, _Size] = {}
        """The last prompt of each conversation, by the start of its oldest message."""

    async def check(self, call: ModelCall, answer: ModelAnswer) -> None:
        """Raise the error with which other servers refuse a full context, unless the model has read all of it."""
        if not _FROM_OLLAMA.search(answer.body, endpos=_SEARCHED_BYTES):
            return
        with self._desk.clock.stopped():
            context = await _context_length(call)
            if context is None or not await self._is_cut(call, answer, context):
                return
        problem = "The conversation outgrew the model's context length, and Ollama dropped a part of it."
        error = ModelCallError.saying(400, f"{problem} Start Ollama with a larger OLLAMA_CONTEXT_LENGTH.")
        raise self._tries.note(call.request.route, error)

    async def _is_cut(self, call: ModelCall, answer: ModelAnswer, context: int) -> bool:
        size = _Size(len(json.dumps(call.request.body)), call.used.input_tokens)
        if context and size.tokens + answer.written > context:
            return True  # It dropped a part while the model wrote.
        messages = _messages_of(call.request)
        oldest = next((message for message in messages if _is_droppable(message)), None)
        if oldest is None:
            return False
        name = call.request.model + json.dumps(oldest)[:_NAMING_CHARACTERS]
        earlier = self._read_whole.get(name)
        if earlier is None or earlier.characters > size.characters:
            earlier = _Size(0, _TEMPLATES_OWN_TOKENS)
        # A probe has the whole prompt read again, so none is sent if it would fit even at a token for each character.
        surely_fits = earlier.tokens + size.characters - earlier.characters <= context
        if not surely_fits:
            padded = [_padded(message) if message is oldest else message for message in messages]
            if not await self._counts_more(call, padded):
                return True
        self._read_whole[name] = size
        return False

    async def _counts_more(self, call: ModelCall, messages: list[Any]) -> bool:
        request = call.request
        probe = replace(call, request=request.as_probe({messages_field(request.path): messages}), progress=None)
        try:
            await self._tries.until_answered(probe, self._desk.settings.model_retries)
        except ModelCallError as error:
            if error.about_the_request:
                return not error.context_full
            raise error.as_fault(call.client.upstream) from None
        return probe.used.input_tokens > call.used.input_tokens


async def _context_length(call: ModelCall) -> int | None:
    """None if the server is no Ollama that runs models itself, and 0 if it has unloaded the model already."""
    model = call.request.model
    match await call.client.ask_beside("/api/ps"):
        case {"models": list(loaded)}:
            lengths = {each["name"]: each.get("context_length", 0) for each in loaded}
            return int(lengths.get(model) or lengths.get(f"{model}:latest", 0))
    return None


def _messages_of(request: ModelRequest) -> list[Any]:
    messages = request.body.get(messages_field(request.path))
    if isinstance(messages, list):
        return messages
    return [{"role": "user", "content": messages}]


def _is_droppable(message: object) -> bool:
    if not isinstance(message, dict):
        return False
    return message.get("role") != "system" and isinstance(message.get("content"), str | list)


def _padded(message: Json) -> Json:
    content = message["content"]
    if isinstance(content, str):
        return message | {"content": _PADDING + content}
    is_for_responses = any(str(part.get("type")).startswith("input_") for part in content if isinstance(part, dict))
    padding = {"type": "input_text" if is_for_responses else "text", "text": _PADDING}
    return message | {"content": [padding, *content]}

"""Reads an answer as it passes, for what it used and how it ended."""

import json
from dataclasses import replace
from typing import Any

from chalk_gateway.models.apis import Json
from chalk_gateway.models.contents import CHARACTERS_PER_TOKEN
from chalk_gateway.models.endings import AnswerEnding, read_ending
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.prices import TokenUsage
from chalk_gateway.models.requests import CHAT, COMPACT, MESSAGES, ModelRequest

_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
# vLLM and SGLang abort at a weight update, and DeepSeek when it is busy.
_SERVERS_DOING = ("abort", "aborted", "cancelled", "insufficient_system_resource", "server_timeout")
_NOT_OUTPUT = ("role", "index", "type")
_NOT_IN_TOTALS = ("compaction", "advisor_message")


class Meter:
    def __init__(self, request: ModelRequest, *, streaming: bool, written: int = 0) -> None:
        self.request = request
        self._streaming = streaming
        self._unread = bytearray()
        self._usage: Json = {}
        self._written = written
        self._searches = 0
        self._complete = False
        self._lacks_a_choice = request.path == CHAT
        self._error: ModelCallError | None = None
        self._native_ending: object = None
        self._has_output = False
        self.has_calls = False
        """Whether a chat completion calls a tool."""
        self.ending: object = None
        """The server's own word for why the answer ended, if it gave one."""
        self.model = request.model
        self.facts = request.extras
        """What else sets the price: as asked for, until the server says."""
        self.training: dict[str, list[Any]] = {}
        """Token ids and logprobs, as far as the server gives them."""
        self.has_ids_in_logprobs = False
        """Whether it gives them as llama.cpp does."""

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        if self._streaming and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._read(line[5:].strip())

    def end(self) -> None:
        """Raise `ModelCallError` unless what was fed is a whole answer."""
        if self._streaming:
            self.feed(b"\n")
        else:
            self._complete = self._read(self._unread)
        if self._error:
            raise self._error
        if self._lacks_a_choice or not self._complete:
            raise ModelCallError(None, "Its answer was cut short, or was not a model's")
        if self.meaning is None:
            problem = f"It ended its answer with {str(self.ending)[:100]!r}"
            raise ModelCallError(None, problem, outside=self.ending in _SERVERS_DOING)
        # A model that chooses to say nothing still writes the token that ends its turn.
        is_empty = not self._has_output and not self._used(self._usage).output_tokens
        if self.meaning == "whole" and is_empty and self.request.path != COMPACT:
            raise ModelCallError(None, "Its answer was empty")

    @property
    def meaning(self) -> AnswerEnding | None:
        """Of the answer's ending, if Chalk knows it."""
        if not self.ending:
            return "whole"
        return read_ending(self.ending, self._native_ending)

    @property
    def exact(self) -> bool:
        return self._complete and bool(self._usage)

    @property
    def lacks_needed_tokens(self) -> bool:
        if not self.request.needs_tokens or "completion_token_ids" in self.training:
            return False
        return self.passes()[0].output_tokens > 0

    def tokens(self) -> dict[str, object]:
        """What the transcript keeps for training, with the number of tokens that were counted but not listed."""
        tokens: dict[str, object] = dict(self.training)
        missing = self._used(self._usage).output_tokens - len(self.training.get("completion_token_ids", ()))
        if missing > 0 and "completion_token_ids" in tokens:
            tokens["missing_token_ids"] = missing
        return tokens

    def passes(self) -> list[TokenUsage]:
        """The answer's own first: as the server counted it, or a guess where it did not get that far."""
        searches = _count(self._usage.get("server_tool_use"), "web_search_requests") or self._searches
        own = replace(self._used(self._usage), web_searches=searches)
        if not self.exact:
            written = self._written if self._streaming else len(self._unread) // CHARACTERS_PER_TOKEN
            given = own.input_tokens or self.request.contents.likely_tokens
            own = replace(own, input_tokens=given, output_tokens=max(own.output_tokens, written))
        # Anthropic's totals leave out compaction, an advisor, and each model that declined before another answered.
        steps = [step for step in self._usage.get("iterations") or () if isinstance(step, dict)]
        stand_by = next((step.get("model") for step in steps if step.get("type") == "fallback_message"), None)
        further = [
            replace(self._used(step), model=step.get("model"))
            for step in steps
            if step.get("type") in _NOT_IN_TOTALS or (stand_by and step.get("model") != stand_by)
        ]
        return [replace(own, model=stand_by), *further]

    def _used(self, usage: Json) -> TokenUsage:
        output = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
        given = _count(usage, "input_tokens") or _count(usage, "prompt_tokens")
        if self.request.path == MESSAGES:
            read = _count(usage, "cache_read_input_tokens")
            written = _count(usage, "cache_creation_input_tokens")
            long = _count(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
            given += read + written
        else:
            output = _with_reasoning(usage, given, output)
            details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details")
            read = min(_count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens"), given)
            written = min(_count(details, "cache_write_tokens"), given - read)
            long = written and _count(details and details.get("cache_write_tokens_details"), "ttl_12h_tokens")
        return TokenUsage(given, output, read, written, min(long, written))

    def _read(self, data: bytes | bytearray) -> bool:
        if data == b"[DONE]":
            self._complete = True
            return True
        try:
            event = json.loads(data)
            whole = next((event[name] for name in ("message", "response") if isinstance(event.get(name), dict)), event)
            self._usage |= {name: value for name, value in (whole.get("usage") or {}).items() if value is not None}
            self.model = str(whole.get("model") or self.model)
            for name in ("service_tier", "speed", "inference_geo"):
                fact = whole.get(name) or self._usage.get(name)
                if isinstance(fact, str) and fact != "auto":
                    self.facts[name] = fact
            if whole.get("output"):
                self._searches = sum(item.get("type") == "web_search_call" for item in whole["output"])
            error = whole.get("error") or (event.get("type") == "error" and event)
            if error:
                self._error = self._error or ModelCallError.within_answer(error)
            self._complete |= event.get("type") in _LAST_EVENTS
            self._count_written(event.get("delta"))
            self._read_ending(event, whole)
            self._read_choices(event)
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            return False
        return True

    def _read_ending(self, event: Json, whole: Json) -> None:
        """Of the Messages API and the Responses API."""
        self._has_output |= bool(whole.get("content") or whole.get("output") or event.get("item"))
        self._has_output |= event.get("type") == "content_block_start"
        if event.get("type") == "message_delta":
            whole = event["delta"]
        self.ending = whole.get("stop_reason") or self.ending
        if whole.get("status") == "incomplete":
            self.ending = (whole.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        elif whole.get("status"):
            self.ending = whole["status"]

    def _read_choices(self, event: Json) -> None:
        if event.get("prompt_token_ids"):
            self.training["prompt_token_ids"] = event["prompt_token_ids"]
        for choice in event.get("choices") or ():
            self._lacks_a_choice = False
            if choice.get("finish_reason"):
                self._complete = True
                self.ending = choice["finish_reason"]
                self._native_ending = choice.get("native_finish_reason")
            if choice.get("error"):  # OpenRouter
                self._error = ModelCallError.within_answer(choice["error"])
            message = choice.get("delta") or choice.get("message") or {}
            self._has_output |= any(value for name, value in message.items() if name not in _NOT_OUTPUT)
            self.has_calls |= bool(message.get("tool_calls"))
            self._count_written(choice.get("delta"))
            self._read_tokens(choice)

    def _read_tokens(self, choice: Json) -> None:
        tokens = (choice.get("logprobs") or {}).get("content") or []
        if choice.get("prompt_token_ids"):  # SGLang
            self.training["prompt_token_ids"] = choice["prompt_token_ids"]
        # vLLM and SGLang list the ids by themselves, and llama.cpp gives each beside its logprob.
        ids = choice.get("token_ids") or choice.get("response_token_ids")
        if not ids:
            ids = [token["id"] for token in tokens if "id" in token]
            self.has_ids_in_logprobs |= bool(ids)
        if ids:
            self.training.setdefault("completion_token_ids", []).extend(ids)
        if tokens:
            self.training.setdefault("logprobs", []).extend(token["logprob"] for token in tokens)

    def _count_written(self, delta: object) -> None:
        if delta:
            parts = [delta]
            if isinstance(delta, dict):
                parts = [part for name, part in delta.items() if name != "type"]
            self._written += 1 + sum(len(part) for part in parts if isinstance(part, str)) // CHARACTERS_PER_TOKEN


def _count(usage: object, name: str) -> int:
    if not isinstance(usage, dict):
        return 0
    count = usage.get(name)
    return count if type(count) is int and count > 0 else 0


def _with_reasoning(usage: Json, given: int, output: int) -> int:
    """xAI and Gemini leave reasoning out of the output's count, though they charge for it as output."""
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    reasoning = _count(details, "reasoning_tokens")
    if reasoning > output:
        output += reasoning
    if given:
        return max(output, _count(usage, "total_tokens") - given)
    return output

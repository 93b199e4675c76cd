"""Reads an answer as it passes, for what it used."""

import json
from dataclasses import replace
from typing import Any

from chalk_gateway.models.contents import CHARACTERS_PER_TOKEN
from chalk_gateway.models.failures import OVERLOADED, Refusal
from chalk_gateway.models.prices import Used
from chalk_gateway.models.requests import CHAT, MESSAGES, Request

_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_BLAMES_THE_REQUEST = ("invalid_request_error", "context_length_exceeded", "invalid_prompt")
_NOT_IN_TOTALS = ("compaction", "advisor_message")


class Meter:
    def __init__(self, request: Request, *, streaming: bool, written: int = 0) -> None:
        self.request, self._streaming = request, streaming
        self._unread = bytearray()
        self._usage: dict[str, Any] = {}
        self._written = written
        self._searches = 0
        self._complete = False
        self._lacks_a_choice = request.path == CHAT
        self._error: Refusal | None = None
        self.model = request.model
        self.facts = request.extras
        """What else sets the price: as asked for, until the server says."""
        self.training: dict[str, list[Any]] = {}
        """Token ids and logprobs, as far as the server gives them."""

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        if self._streaming and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._read(line[5:].strip())

    def end(self) -> None:
        """Raise `Refusal` unless what was fed is a whole answer."""
        if self._streaming:
            self.feed(b"\n")
        else:
            self._complete = self._read(self._unread)
        if self._error or self._lacks_a_choice or not self._complete:
            raise self._error or Refusal(None, "Its answer was cut short, or was not a model's")

    @property
    def exact(self) -> bool:
        return self._complete and bool(self._usage)

    def passes(self) -> list[Used]:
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

    def _used(self, usage: dict[str, Any]) -> Used:
        output = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
        given = _count(usage, "input_tokens") or _count(usage, "prompt_tokens")
        if self.request.path == MESSAGES:
            read, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
            long = _count(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
            given += read + written
        else:
            details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details")
            read = min(_count(details, "cached_tokens"), given)
            written = min(_count(details, "cache_write_tokens"), given - read)
            long = written and _count(details and details.get("cache_write_tokens_details"), "ttl_12h_tokens")
        return Used(given, output, read, written, min(long, written))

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
                if isinstance(fact := whole.get(name) or self._usage.get(name), str) and fact != "auto":
                    self.facts[name] = fact
            if items := whole.get("output"):
                self._searches = sum(item.get("type") == "web_search_call" for item in items)
            if error := whole.get("error") or (event.get("type") == "error" and event):
                self._error = _refusal(error)
            self._complete |= event.get("type") in _LAST_EVENTS
            self._count_written(event.get("delta"))
            self._read_choices(event)
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            return False
        return True

    def _read_choices(self, event: dict[str, Any]) -> None:
        if ids := event.get("prompt_token_ids"):
            self.training["prompt_token_ids"] = ids
        for choice in event.get("choices") or ():
            self._lacks_a_choice = False
            self._complete |= bool(choice.get("finish_reason"))
            self._count_written(choice.get("delta"))
            tokens = (choice.get("logprobs") or {}).get("content") or []
            # vLLM lists the ids by themselves, and llama.cpp beside each logprob.
            if ids := choice.get("token_ids") or [token["id"] for token in tokens if "id" in token]:
                self.training.setdefault("completion_token_ids", []).extend(ids)
            if tokens:
                self.training.setdefault("logprobs", []).extend(token["logprob"] for token in tokens)

    def _count_written(self, delta: object) -> None:
        if delta:
            parts = [part for name, part in delta.items() if name != "type"] if isinstance(delta, dict) else [delta]
            self._written += 1 + sum(len(part) for part in parts if isinstance(part, str)) // CHARACTERS_PER_TOKEN


def _count(usage: object, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and count > 0 else 0


def _refusal(error: object) -> Refusal:
    """An error in the middle of a stream, with the status that it would have had at the start."""
    kinds = (error.get("type"), error.get("code")) if isinstance(error, dict) else ()
    status = OVERLOADED if "overloaded_error" in kinds else 400 if any(k in _BLAMES_THE_REQUEST for k in kinds) else 500
    return Refusal(status, json.dumps({"error": error}))

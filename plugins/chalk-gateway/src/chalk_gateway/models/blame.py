"""Whose doing it is that a call failed at every try.

A student in the sandbox writes its own requests, so it can provoke an error or a stall. Unless a failure is plainly the
provider's, it is therefore a fault only if the gateway's own request, the probe, fails as well.
"""

import dataclasses
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass

from chalk.sdk import Desk, Fault
from chalk_gateway.models.budget import SpendGuard
from chalk_gateway.models.contents import CHARACTERS_PER_TOKEN, RequestContents
from chalk_gateway.models.failures import OVERLOADED, ModelCallError
from chalk_gateway.models.meter import Meter
from chalk_gateway.models.pacing import pacer_for
from chalk_gateway.models.providers import split_model
from chalk_gateway.models.requests import CHAT, COMPACT, RESPONSES, ModelRequest
from chalk_gateway.models.tries import PROBE_S, ModelCall, Tries

_LIVELY_S = 1
_SMALL_OUTPUT = 16
# A request is of a usual size up to these, or up to twice the largest that the run has had answered.
_USUAL_PROMPT = 16_000
_USUAL_OUTPUT = 32_000
_USUAL_AT_ONCE = 4
_MAX_KEPT_TOKENS = 100_000
_PREAMBLE = ["system", "tools"]
_TOKEN_OF_FILLER = " the"


@dataclass(frozen=True)
class _ProbeTemplate:
    """What a probe takes from the run's first answered request, which was written before the student had any say."""

    path: str
    model: str
    headers: Mapping[str, str]
    stream: bool
    service_tier: object
    preamble: Mapping[str, object]

    @classmethod
    def of(cls, request: ModelRequest, *, answered: bool) -> "_ProbeTemplate":
        body = request.body
        path = RESPONSES if request.path == COMPACT else request.path
        stream = bool(body.get("stream"))
        if not answered:
            return cls(path, request.model, headers={}, stream=stream, service_tier=None, preamble={})
        preamble = {}
        if request.contents.likely_tokens < _MAX_KEPT_TOKENS and not request.hides_its_cost:
            preamble = {name: body[name] for name in _PREAMBLE if name in body}
        return cls(path, request.model, request.headers, stream, body.get("service_tier"), preamble)


class Blame:
    def __init__(self, desk: Desk, budget: SpendGuard, tries: Tries) -> None:
        self._desk = desk
        self._budget = budget
        self._tries = tries
        self._first: dict[str, _ProbeTemplate] = {}
        self._usual_prompt = _USUAL_PROMPT
        self._usual_output = _USUAL_OUTPUT
        self._largest_prompt = 0
        self.most_at_once = 0
        """How many calls the run has had open together."""

    @property
    def has_answered(self) -> bool:
        """Whether any call of the student's has had an answer."""
        return bool(self._first)

    def answered(self, request: ModelRequest) -> None:
        if request.dialect not in self._first:
            self._first[request.dialect] = _ProbeTemplate.of(request, answered=True)
        self._largest_prompt = max(self._largest_prompt, request.contents.likely_tokens)
        self._usual_prompt = max(self._usual_prompt, 2 * self._largest_prompt)
        self._usual_output = max(self._usual_output, 2 * (request.max_output or 0))

    def is_students_choice(self, request: ModelRequest) -> bool:
        """Whether the request's model is not the one that the user named."""
        return request.route == "sandbox" and request.model != split_model(self._desk.settings.model or "")[1]

    async def check_failure(self, call: ModelCall, error: ModelCallError) -> None:
        """Raise `Fault` unless the student could have caused `error`."""
        if error.about_the_request:
            self._check_settings(call.request, error)
            return
        self.check_if_plain(call, error)
        await self._probe(call, error)
        if error.stalled and not call.heard:  # the API works, so it was writing a long answer all that time
            meter = Meter(call.request, streaming=True, written=call.request.max_output or 0)
            self._budget.charge(call.client.upstream, meter, self._desk.settings.model_timeout_s, delivered=False)

    def check_if_plain(self, call: ModelCall, error: ModelCallError) -> None:
        """Raise `Fault` if the failure is the provider's on its face."""
        if not error.about_the_request and self._is_plainly_providers(call.request, error):
            raise error.as_fault(call.client.upstream)

    async def check_unanswered(self, call: ModelCall) -> None:
        """Raise `Fault` if a turn ended while the student was waiting on a provider in trouble."""
        failure = call.failure
        if failure and failure.status == OVERLOADED:
            raise failure.as_fault(call.client.upstream)
        # A student can bring on a rate limit with a flood of its own, and then leave.
        is_modest = self.most_at_once <= _USUAL_AT_ONCE and not self._tries.student_provokes
        if is_modest and failure:
            self.check_if_plain(call, failure)
        elif is_modest and call.in_line:
            self.check_if_plain(
                call, ModelCallError(429, "The agent gave up while its call waited its turn", outside=True)
            )
        if failure or time.monotonic() - (call.heard or 0) > _LIVELY_S:
            await self._probe(call, failure)

    def _check_settings(self, request: ModelRequest, error: ModelCallError) -> None:
        if request.is_tasks_own or self.has_answered:
            return
        settings = self._desk.settings
        if any(name in str(error) for name in settings.sampling):
            raise Fault(f"The model API does not take the setting `sampling`: {error}")
        if request.needs_tokens and error.names_token_fields:
            raise Fault(f"The model API does not take the setting `record_tokens`: {error}")

    def _is_plainly_providers(self, request: ModelRequest, error: ModelCallError) -> bool:
        if error.status == OVERLOADED:
            return True
        if request.route != "sandbox" and error.status in (None, 429, 502, 503, 504):
            # What the host wrote can trip a server up, but cannot exhaust it or silence it.
            # Unless it is streamed, though, a student's long answer is silent too.
            return not (error.stalled and request.route == "host" and not request.body.get("stream"))
        if self._is_unusual(request) or _can_never_fit(request, error):
            return False
        if error.outside:
            return True
        words = error.lack_of_capacity
        # An error can quote the request, and so say whatever the student likes.
        return bool(words and words.lower() not in json.dumps(request.body).lower())

    def _is_unusual(self, request: ModelRequest) -> bool:
        """Whether it asks for so much, or for something so different, that it could exhaust a healthy server."""
        if request.contents.likely_tokens > self._usual_prompt or (request.max_output or 0) > self._usual_output:
            return True
        if request.route != "sandbox":
            return False
        first = self._first.get(request.dialect)
        if first is None:
            return bool(self._desk.settings.model) and self.is_students_choice(request)
        other_model = request.model != first.model and self.is_students_choice(request)
        other_tier = request.body.get("service_tier") != first.service_tier
        return other_model or other_tier or bool(request.extras.keys() - self._desk.settings.sampling.keys())

    async def _probe(self, call: ModelCall, failure: ModelCallError | None) -> None:
        failed = call.request
        upstream = call.client.upstream
        first = None if failed.is_tasks_own else self._first.get(failed.dialect)
        template = first or _ProbeTemplate.of(failed, answered=False)
        async with self._tries.probing:
            if failure and self._needs_full_size(failed, failure):
                request = self._full_size_probe(template, failed)
                # The call has waited this failure out already, so meeting it again settles the matter.
                final = [failure.status]
            else:
                request = ModelRequest.plain(
                    template.path, template.model, "Say yes.", "probe", max_tokens=_SMALL_OUTPUT
                )
                final = []
            request.headers = {**request.headers, **template.headers}
            request.body["stream"] = template.stream
            if template.stream and request.path == CHAT:
                request.body["stream_options"] = {"include_usage": True}
            if upstream.subscription:  # it is good only for the CLI's own requests
                request.headers = {**failed.headers, **request.headers}
                request.body["system"] = template.preamble.get("system") or failed.body.get("system", "")
            pacer = pacer_for(upstream, request.model)
            silence_s = min(call.silence_s, PROBE_S)
            probe = dataclasses.replace(call, request=request, pacer=pacer, silence_s=silence_s, progress=None)
            try:
                await self._tries.until_answered(probe, self._desk.settings.model_retries, final=final)
            except ModelCallError as error:
                made_up_model = error.no_such_model and first is None and self.is_students_choice(failed)
                if not (made_up_model or error.about_the_request):
                    raise error.as_fault(upstream) from None

    def _needs_full_size(self, failed: ModelRequest, failure: ModelCallError) -> bool:
        """A server that is short of memory, or of tokens for this minute, still answers a small request."""
        if self._tries.student_provokes:  # or the student could run up the bill with probes
            return False
        return failure.transient and not failure.stalled and not _can_never_fit(failed, failure)

    def _full_size_probe(self, template: _ProbeTemplate, failed: ModelRequest) -> ModelRequest:
        """As large as the request that failed, up to the usual size, and with nothing in it of the student's."""
        tokens = (
            min(failed.contents.likely_tokens, self._usual_prompt)
            - RequestContents(dict(template.preamble)).likely_tokens
        )
        filler = _TOKEN_OF_FILLER * (tokens * CHARACTERS_PER_TOKEN // len(_TOKEN_OF_FILLER))
        text = f"{filler}\nThis only tests the connection. Call no tool, and answer with the one word yes."
        output = min(max(failed.max_output or _USUAL_OUTPUT // 8, _SMALL_OUTPUT), self._usual_output)
        request = ModelRequest.plain(template.path, template.model, text, "probe", max_tokens=output)
        request.body |= template.preamble
        return request


def _can_never_fit(request: ModelRequest, error: ModelCallError) -> bool:
    limit = error.tokens_a_minute
    return limit is not None and request.contents.likely_tokens > limit

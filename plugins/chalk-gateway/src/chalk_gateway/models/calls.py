"""A model call from start to end, and the verdict on one that fails.

A student in the sandbox writes its own requests, so it can provoke an error or a stall. A failure is therefore a
fault only if the gateway's own small request, the probe, fails as well.
"""

import asyncio
import dataclasses
import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from chalk.sdk import Desk, Fault, UsageError
from chalk_gateway.models.budget import Budget
from chalk_gateway.models.failures import OVERLOADED, Refusal
from chalk_gateway.models.meter import Meter
from chalk_gateway.models.prices import Price, covers, free, require_price
from chalk_gateway.models.requests import COMPACT, COUNT_TOKENS, RESPONSES, Request
from chalk_gateway.models.upstreams import Upstream, require_credentials, split_model
from chalk_gateway.models.wire import Wire

_PROBE_S = 60
_LIVELY_S = 1
_MAX_ERROR_EVENTS = 200
_MAX_ANSWER = 256 << 20

Sink = Callable[[Mapping[str, str], bytes], Awaitable[None]]
"""Takes an answer's headers and each of its chunks, as they come."""


@dataclass(frozen=True)
class Answer:
    headers: Mapping[str, str]
    body: bytes
    """Empty when a sink took it."""
    written: int = 0
    """In tokens."""


@dataclass(eq=False)
class _Call:
    request: Request
    wire: Wire
    sink: Sink | None
    price: Price
    heard: float | None = None
    """When this try's last chunk came."""
    failure: Refusal | None = None


class Models:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.budget = Budget(desk)
        self._wires: dict[str, Wire] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._first: dict[str, Request] = {}
        """Each dialect's first answered request, which was written before the student had any say."""
        self._unanswered: _Call | None = None
        self._errors = itertools.count()
        self._probing = asyncio.Lock()
        desk.turn_checks.append(self._check_turn)

    async def close(self) -> None:
        await self._abandon()
        for wire in self._wires.values():
            await wire.close()

    async def call(self, request: Request, sink: Sink | None = None) -> Answer:
        """Raises `Stop` at a limit, `Fault` when the API is broken, and `Refusal` for what the student provoked."""
        self._tasks.add(task := asyncio.create_task(self._call(request, sink)))
        task.add_done_callback(self._tasks.discard)
        return await task

    def note(self, route: str, refusal: Refusal) -> Refusal:
        """Put a refusal in the transcript."""
        if next(self._errors) < _MAX_ERROR_EVENTS:
            self._desk.log.emit("model_error", route=route, status=refusal.status, text=str(refusal))
        return refusal

    def _students_choice(self, request: Request) -> bool:
        """Whether the request's model is not the one that the user named."""
        return request.route == "sandbox" and request.model != split_model(self._desk.settings.model or "")[1]

    async def _call(self, request: Request, sink: Sink | None) -> Answer:
        settings, dialect = self._desk.settings, request.dialect
        if dialect not in self._wires:
            self._wires[dialect] = Wire(require_credentials(settings, dialect))
        wire = self._wires[dialect]
        if request.path == COUNT_TOKENS:  # free, and nothing depends on it
            async with wire.send(request, _PROBE_S) as (headers, chunks):
                return Answer(headers, b"".join([chunk async for chunk in chunks]))
        request.apply(settings)
        call = _Call(request, wire, sink, self._price(request, wire.upstream))
        async with self.budget.admit(request, call.price):
            if request.route != "judge":
                self._unanswered = call
            try:
                answer = await self._with_retries(call)
            except Refusal as refusal:
                await self._blame(call, refusal)
                raise
        if request.route != "judge":
            self._first.setdefault(dialect, request)
            self._unanswered = None if self._unanswered is call or len(self._tasks) == 1 else self._unanswered
        return answer

    def _price(self, request: Request, upstream: Upstream) -> Price:
        """Raises if the budget could not be kept."""
        settings, budget = self._desk.settings, self.budget.dollars(request.route)
        try:
            price = require_price(settings, upstream, request.model, budget) or free
        except UsageError as error:
            if self._students_choice(request):
                raise self.note(request.route, Refusal.saying(400, str(error))) from None
            raise Fault(str(error)) from None
        for name, value in request.extras.items():
            if math.isfinite(budget) and name not in settings.sampling and not covers(price, name, value):
                problem = f"`{name}: {value[:100]}` has no known price for this model, so the budget cannot be kept."
                raise self.note(request.route, Refusal.saying(400, f"{problem} Leave it out."))
        return price

    async def _with_retries(self, call: _Call) -> Answer:
        for tries in itertools.count(1):
            if call.request.route != "probe":
                async with self._probing:  # the student's own flood must not fail the probe
                    pass
            try:
                return await self._try(call)
            except Refusal as refusal:
                call.failure = refusal
                self.note(call.request.route, refusal)
                wait_s, passed_on = refusal.wait_s(tries), call.sink and call.heard
                if wait_s is None or passed_on or tries > self._desk.settings.model_retries:
                    raise
            await asyncio.sleep(wait_s * random.uniform(1, 1.25))
            if call.request.route != "probe":  # a try that broke off has been charged for
                await self.budget.set_aside(call.request, call.price)
        raise AssertionError("unreachable")

    async def _try(self, call: _Call) -> Answer:
        request, silence_s = call.request, self._desk.settings.model_timeout_s
        if request.route == "probe":
            silence_s = min(silence_s, _PROBE_S)
        started, meter, body = time.monotonic(), None, bytearray()
        call.heard = None
        try:
            async with call.wire.send(request, silence_s) as (headers, chunks):
                meter = Meter(request, streaming="event-stream" in headers.get("content-type", ""))
                async for chunk in chunks:
                    call.heard, call.failure = time.monotonic(), None
                    meter.feed(chunk)
                    if call.sink:
                        await call.sink(headers, chunk)
                    else:
                        body += chunk
                    if len(body) > _MAX_ANSWER:
                        raise Refusal(None, "Its answer had no end")
            meter.end()
            return Answer(headers, bytes(body), meter.passes()[0].output_tokens)
        except asyncio.CancelledError:
            meter = meter or Meter(request, streaming=True)  # the provider charges for an abandoned call too
            raise
        finally:
            if meter:
                self.budget.charge(call.wire.upstream, meter, time.monotonic() - started)

    async def _blame(self, call: _Call, refusal: Refusal) -> None:
        """Raise `Fault` unless the student could have caused `refusal`."""
        request = call.request
        if refusal.about_the_request:
            sampling = self._desk.settings.sampling if request.route != "judge" and not self._first else ()
            if any(name in str(refusal) for name in sampling):
                raise Fault(f"The model API does not take the setting `sampling`: {refusal}")
            self._unanswered = None
            return
        # What the host wrote can trip a server up, but cannot exhaust it or silence it.
        blameless = request.route != "sandbox" and refusal.status in (None, 429, 502, 503, 504)
        if refusal.stalled and request.route == "host" and not request.body.get("stream"):
            blameless = False  # unless it is streamed, a student's long answer is silent too
        if blameless or (refusal.status == OVERLOADED and not (call.sink and call.heard)):
            raise refusal.as_fault(call.wire.upstream)
        await self._probe(call)
        if refusal.stalled and not call.heard:  # the API works, so it was writing a long answer all that time
            meter = Meter(request, streaming=True, written=request.max_output or 0)
            self.budget.charge(call.wire.upstream, meter, self._desk.settings.model_timeout_s)
        if refusal.status != OVERLOADED:
            self._unanswered = None

    async def _probe(self, call: _Call) -> None:
        failed, first = call.request, self._first.get(call.request.dialect)
        like = failed if first is None or failed.route == "judge" else first
        path = RESPONSES if like.path == COMPACT else like.path
        probe = Request.plain(
            path, like.model, "Say yes.", "probe", max_tokens=16, headers=first.headers if first else {}
        )
        probe.body["stream"] = bool(like.body.get("stream"))
        if call.wire.upstream.subscription:  # it is good only for the CLI's own requests
            probe.headers = {**like.headers, **probe.headers}
            probe.body["system"] = like.body.get("system", "")
        try:
            async with self._probing:
                await self._with_retries(dataclasses.replace(call, request=probe, sink=None))
        except Refusal as refusal:
            made_up_model = refusal.status == 404 and first is None and self._students_choice(failed)
            if not (made_up_model or refusal.about_the_request):
                raise refusal.as_fault(call.wire.upstream) from None

    async def _check_turn(self) -> None:
        """A turn that ended while the student waited on a broken API is not graded."""
        call, self._unanswered = self._unanswered, None
        await self._abandon()
        if call and call.failure and call.failure.status == OVERLOADED:
            raise call.failure.as_fault(call.wire.upstream)
        if call and (call.failure or time.monotonic() - (call.heard or 0) > _LIVELY_S):
            await self._probe(call)

    async def _abandon(self) -> None:
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

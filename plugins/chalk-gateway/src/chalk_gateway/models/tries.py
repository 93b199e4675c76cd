"""Sends a call until it is answered or its tries are used up. The student's clock stops for the provider's trouble."""

import asyncio
import contextlib
import itertools
import random
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

from chalk.sdk import Desk, Usage
from chalk_gateway.models.budget import SpendGuard
from chalk_gateway.models.client import UpstreamClient
from chalk_gateway.models.endings import AnswerEnding
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.llama_cpp import add_prompt_ids
from chalk_gateway.models.meter import Meter
from chalk_gateway.models.pacing import Pacer
from chalk_gateway.models.prices import Price
from chalk_gateway.models.requests import CHAT, ModelRequest

PROBE_S = 60
_MAX_ERROR_EVENTS = 200
_MAX_ANSWER = 256 << 20
_MAX_UNCOUNTED_TRIES = 50

_tickets = itertools.count()

Progress = Callable[[Mapping[str, str], bytearray], Awaitable[None]]
"""Takes a try's headers and all that has come of its answer, each time that more comes."""


@dataclass(frozen=True)
class ModelAnswer:
    headers: Mapping[str, str]
    body: bytes
    written: int = 0
    """In tokens."""
    lacks_needed_tokens: bool = False
    ending: AnswerEnding | None = None


@dataclass(eq=False)
class ModelCall:
    request: ModelRequest
    client: UpstreamClient
    pacer: Pacer
    price: Price
    silence_s: float
    """How long a try may stay silent."""
    progress: Progress | None = None
    ticket: int = field(default_factory=lambda: next(_tickets))
    """Its place in the pacer's line, which it keeps from try to try."""
    heard: float | None = None
    """When this try's last chunk came."""
    silent_since: float | None = None
    """When the open try began or was last heard from. It is None between tries."""
    activity: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by each chunk, and by the end of a try."""
    failure: ModelCallError | None = None
    """Of the last try, until another is heard from."""
    in_line: bool = False
    used: Usage = field(default_factory=Usage)
    """By the last try."""


class Tries:
    def __init__(self, desk: Desk, budget: SpendGuard) -> None:
        self._desk = desk
        self._budget = budget
        self._errors = itertools.count()
        self._names_endings: dict[UpstreamClient, bool] = {}
        self.probing = asyncio.Lock()
        """Holds the run's other calls, as the student's own flood must not fail a probe."""
        self.student_provokes = False
        """Once true, the run's failures neither stop its clock nor hold up its neighbours."""

    def note(self, route: str, error: ModelCallError) -> ModelCallError:
        """Put a refusal in the transcript."""
        if next(self._errors) < _MAX_ERROR_EVENTS:
            self._desk.log.emit("model_error", route=route, status=error.status, text=str(error))
        return error

    def clock_stopped(self, call: ModelCall) -> contextlib.AbstractContextManager[object]:
        if self._is_trusted(call):
            return self._desk.clock.stopped()
        return contextlib.nullcontext()

    async def until_answered(self, call: ModelCall, retries: int, *, final: Collection[int | None] = ()) -> ModelAnswer:
        """Raises the last `ModelCallError`. It does so at once for one whose status is among the `final` ones."""
        tries = 0
        uncounted = 0
        lost_dollars = 0.0
        answers_before = call.pacer.answers
        with contextlib.ExitStack() as trouble:
            while True:
                if not await self._wait_for_turn(call):
                    tries = retries
                rewind_clock = self._desk.clock.mark()
                try:
                    answer = await self._try(call)
                    break
                except ModelCallError as error:
                    call.failure = self.note(call.request.route, error)
                    lost_dollars += call.used.cost_usd
                    # A provider that answers others is only sharing out what it has, and this call's turn will come.
                    is_serving = error.throttled and call.pacer.answers > answers_before
                    answers_before = call.pacer.answers
                    if is_serving and retries and uncounted < _MAX_UNCOUNTED_TRIES:
                        uncounted += 1
                    else:
                        tries += 1
                    wait_s = error.wait_s(max(tries, 1))
                    if wait_s is None or tries > retries or error.status in final:
                        raise
                if self._is_trusted(call):
                    rewind_clock()
                trouble.enter_context(self.clock_stopped(call))
                await self._back_off(call, wait_s)
        # The same request has now been answered, so the tries before it were the provider's failures.
        if not call.request.is_tasks_own and not self.student_provokes:
            self._desk.run.budget.lost_dollars += lost_dollars
        return answer

    def _is_trusted(self, call: ModelCall) -> bool:
        return call.request.is_tasks_own or not self.student_provokes

    async def _back_off(self, call: ModelCall, wait_s: float) -> None:
        if not call.request.is_tasks_own and self._is_trusted(call):
            self._budget.excuse(call.used)
        if call.failure and call.failure.throttled and self._is_trusted(call):
            call.pacer.pause(wait_s)
        else:
            await asyncio.sleep(wait_s * random.uniform(1, 1.25))
        if call.request.route != "probe":  # a try that broke off has been charged for
            await self._budget.set_aside(call.request, call.price)

    async def _wait_for_turn(self, call: ModelCall) -> bool:
        """False if the provider has refused the calls ahead for as long as this one would have tried."""
        if call.request.route != "probe":
            async with self.probing:
                pass
        if call.pacer.is_clear:
            return True
        call.in_line = True
        with self.clock_stopped(call):
            in_turn = await call.pacer.wait_for_turn(call.ticket, self._desk.settings.model_retries)
        call.in_line = False
        return in_turn

    async def _try(self, call: ModelCall) -> ModelAnswer:
        request = call.request
        started = time.monotonic()
        meter = None
        delivered = False
        body = bytearray()
        call.heard = None
        call.silent_since = started
        call.used = Usage()
        try:
            async with call.client.send(request, call.silence_s) as (headers, chunks):
                meter = Meter(request, streaming="event-stream" in headers["content-type"])
                async for chunk in chunks:
                    call.heard = time.monotonic()
                    call.silent_since = call.heard
                    call.activity.set()
                    call.failure = None
                    meter.feed(chunk)
                    body += chunk
                    if len(body) > _MAX_ANSWER:
                        raise ModelCallError(None, "Its answer had no end")
                    if call.progress:
                        await call.progress(headers, body)
            meter.end()
            self._check_ending(call, meter)
            await add_prompt_ids(call.client, meter)
            delivered = self._will_be_delivered(meter)
        except asyncio.CancelledError:
            meter = meter or Meter(request, streaming=True)  # the provider charges for an abandoned call too
            raise
        finally:
            call.silent_since = None
            call.activity.set()
            if meter:
                seconds = time.monotonic() - started
                call.used = self._budget.charge(call.client.upstream, meter, seconds, delivered=delivered)
        call.pacer.answered()
        written = meter.passes()[0].output_tokens
        return ModelAnswer(headers, bytes(body), written, meter.lacks_needed_tokens, meter.meaning)

    def _will_be_delivered(self, meter: Meter) -> bool:
        """Whether a whole answer reaches the one who asked for it."""
        request = meter.request
        is_late = self._desk.ran_out_of_time and request.route in ("host", "sandbox")
        return request.is_awaited() and not is_late and not meter.lacks_needed_tokens

    def _check_ending(self, call: ModelCall, meter: Meter) -> None:
        """A chat completion with no `finish_reason` was cut short, unless its server never gives one."""
        if call.request.path != CHAT:
            return
        if meter.ending:
            self._names_endings[call.client] = True
            return
        names_endings = self._names_endings.get(call.client)
        self._names_endings.setdefault(call.client, False)
        if names_endings or (names_endings is None and not meter.has_calls):
            raise ModelCallError(None, "Its answer was cut short, with no `finish_reason`")

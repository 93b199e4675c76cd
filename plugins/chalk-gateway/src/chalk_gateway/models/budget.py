"""Limits on spend. A call sets aside the most that it could cost, so that calls made at once cannot pass one."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from typing import NamedTuple

from chalk.sdk import ROLE_PREFIX, STUDENT, Charge, Desk, Stop, StopReason, Usage
from chalk_gateway.models.apis import Json
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.meter import Meter
from chalk_gateway.models.prices import TOKENS, Price, TokenUsage, find_price, free
from chalk_gateway.models.requests import ModelRequest
from chalk_gateway.models.upstreams import Upstream

_MAX_AT_ONCE = 16
_LEAST_OUTPUT = 16  # the Responses API takes no lower limit
_MOST_OUTPUT = 128_000
# A request with no limit on its output is given one only this low, as a server refuses one beyond its model's.
_PAID_MODELS_CAN_WRITE = 16_000
_ALL_MODELS_CAN_WRITE = 2_000


class _Amount(NamedTuple):
    dollars: float
    tokens: float


class SpendGuard:
    """Holds the calls from one desk to the budget of its run."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._held: dict[ModelRequest, _Amount] = {}
        self._released = asyncio.Event()
        self._turn = 0
        self._calls = 0
        self._wasted = Usage()

    def dollars(self, route: str) -> float:
        settings = self._desk.settings
        if route == "judge":
            return float(settings.judge_budget_usd)
        if route.startswith(ROLE_PREFIX):
            return float(settings.role_budget_usd)
        tasks_limit = self._desk.limits.cost_usd
        if tasks_limit is None:
            return float(settings.budget_usd)
        return float(min(settings.budget_usd, tasks_limit))

    def charge(self, upstream: Upstream, meter: Meter, seconds: float, *, delivered: bool) -> Usage:
        request = meter.request
        passes = meter.passes()
        cost, note = self._cost_of(upstream, meter, passes)
        call: Json = {
            "model": meter.model,
            "route": request.route,
            **{name: sum(getattr(each, name) for each in passes) for name in TOKENS},
            "cost_usd": cost,
            "cost_note": note,
            "seconds": round(seconds, 6),
            "delivered": delivered,
        }
        if delivered and request.wants_tokens:
            call |= meter.tokens()
        if request.allowance:
            request.allowance.dollars -= cost or 0
        usage = Usage(call["input_tokens"], call["output_tokens"], cost or 0, note)
        # A probe is paid for by the student, who could otherwise provoke them without end.
        payer = request.route if request.is_tasks_own else STUDENT
        self._desk.run.budget.charge(Charge(payer, meter.model, usage))
        self._desk.log.emit("model_call", **call)
        return usage

    def _cost_of(self, upstream: Upstream, meter: Meter, passes: list[TokenUsage]) -> tuple[float | None, str | None]:
        """The dollars, and a note if they are not exact."""
        settings = self._desk.settings
        price = find_price(settings, upstream, meter.request.model, answered_by=meter.model)
        if price is None:
            return None, "unknown price"
        cost = 0.0
        for used in passes:
            own_price = find_price(settings, upstream, used.model) if used.model else None
            cost += (own_price or price)(used, meter.facts)
        if price is not free and (upstream.subscription or not meter.exact):
            return cost, "estimate"
        return cost, None

    def excuse(self, usage: Usage) -> None:
        """A try that the student never saw does not count against the task's limits. The user's cap still holds."""
        self._wasted.add(usage)

    @contextlib.asynccontextmanager
    async def admit(self, request: ModelRequest, price: Price) -> AsyncIterator[None]:
        try:
            async with self.holding(request, price):
                if not request.allowance:
                    self._count_turn()
                yield
        except ModelCallError as error:
            # The builtin agent mends such a request and sends it again, which is no turn of the student's.
            if request.route == "host" and error.about_the_request:
                self._calls -= 1
            raise

    @contextlib.asynccontextmanager
    async def holding(self, request: ModelRequest, price: Price) -> AsyncIterator[None]:
        """Keep the call's cost set aside during this block."""
        try:
            await self.set_aside(request, price)
            yield
        finally:
            self._release(request)

    async def set_aside(self, request: ModelRequest, price: Price) -> None:
        """Wait until one try of the call fits beside the others, shortening its answer if need be, or raise `Stop`."""
        self._release(request)
        needs = _most_needed(request, price)
        while self._held and not self._fits(request, needs):
            self._released.clear()
            await self._released.wait()
        if not self._fits(request, needs):
            self._shorten(request, price)
        self._held[request] = needs

    def _release(self, request: ModelRequest) -> None:
        if self._held.pop(request, None):
            self._released.set()

    def _left(self, request: ModelRequest) -> _Amount:
        if request.allowance:
            return _Amount(request.allowance.dollars, math.inf)
        dollars = self._desk.limits.cost_usd
        if dollars is not None:
            dollars += self._wasted.cost_usd
        tokens = self._desk.limits.tokens
        if tokens is not None:
            tokens += self._wasted.tokens
        budget = self._desk.run.budget
        return _Amount(budget.dollars_left(dollars, self._desk.settings.budget_usd), budget.tokens_left(tokens))

    def _fits(self, request: ModelRequest, needs: _Amount) -> bool:
        left = self._left(request)
        return (
            len(self._held) < _MAX_AT_ONCE
            and needs.dollars + sum(held.dollars for held in self._held.values()) <= left.dollars
            and needs.tokens + sum(held.tokens for held in self._held.values()) <= left.tokens
        )

    def _shorten(self, request: ModelRequest, price: Price) -> None:
        """Limit the answer to what is left, or raise `Stop` if that is too little."""
        left = self._left(request)
        most, reason = min(
            (_affordable_output(request, price, left.dollars), StopReason.COST_LIMIT),
            (left.tokens - request.contents.likely_tokens, StopReason.TOKEN_LIMIT),
        )
        wanted = request.max_output
        if wanted is None:
            wanted = _ALL_MODELS_CAN_WRITE if price is free else _PAID_MODELS_CAN_WRITE
        if most >= wanted:
            return
        if most < _LEAST_OUTPUT or not request.limit_output(int(most)):
            raise Stop(reason)

    def _count_turn(self) -> None:
        if self._turn != self._desk.turn:
            self._turn = self._desk.turn
            self._calls = 0
        if self._desk.limits.turns is not None and self._calls >= self._desk.limits.turns:
            raise Stop(StopReason.TURN_LIMIT)
        self._calls += 1


def _affordable_output(request: ModelRequest, price: Price, dollars: float) -> float:
    """How many tokens of an answer these dollars buy, after the prompt. It is negative if they do not buy that."""
    prompt = request.contents.likely_tokens
    extras = request.extras
    prompts_cost = price(TokenUsage(prompt), extras)
    per_token = (price(TokenUsage(prompt, 1000), extras) - prompts_cost) / 1000
    if per_token:
        return (dollars - prompts_cost) / per_token
    if price is free or prompts_cost <= dollars:
        return math.inf
    return -1


def _most_needed(request: ModelRequest, price: Price) -> _Amount:
    """A call that has no bound needs all there is, so under a limit it runs alone."""
    if request.hides_its_cost:
        return _Amount(0 if price is free else math.inf, math.inf)
    prompt = request.contents.most_tokens
    output = request.max_output
    if output is None:
        output = _MOST_OUTPUT
    long_writes = prompt if request.contents.long_cache else 0
    used = TokenUsage(prompt, output, cache_write_tokens=prompt, long_write_tokens=long_writes)
    return _Amount(price(used, request.extras), prompt + output)

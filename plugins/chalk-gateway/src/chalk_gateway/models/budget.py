"""Limits on spend. A call sets aside the most that it could cost, so that calls made at once cannot pass one."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from typing import Any

from chalk.sdk import ROLE_PREFIX, STUDENT, Charge, Desk, Stop, StopReason, Usage
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.meter import Meter
from chalk_gateway.models.prices import TOKENS, Price, Used, find_price, free
from chalk_gateway.models.requests import Request
from chalk_gateway.models.upstreams import Upstream

_MAX_AT_ONCE = 16
_LEAST_OUTPUT = 16  # the Responses API takes no lower limit
_MOST_OUTPUT = 128_000
# A request with no limit on its output is given one only this low, as a server refuses one beyond its model's.
_PAID_MODELS_CAN_WRITE, _ALL_MODELS_CAN_WRITE = 16_000, 2_000


class Budget:
    """Holds the calls from one desk to the budget of its run."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._held: dict[Request, tuple[float, float]] = {}
        self._released = asyncio.Event()
        self._turn = 0
        self._calls = 0
        self._wasted = Usage()

    def dollars(self, route: str) -> float:
        settings, limit = self._desk.settings, self._desk.limits.cost_usd
        if route == "judge":
            return float(settings.judge_budget_usd)
        if route.startswith(ROLE_PREFIX):
            return float(settings.role_budget_usd)
        return float(min(settings.budget_usd, math.inf if limit is None else limit))

    def charge(self, upstream: Upstream, meter: Meter, seconds: float, *, delivered: bool) -> Usage:
        settings, request, passes = self._desk.settings, meter.request, meter.passes()
        cost, note = None, "unknown price"
        if price := find_price(settings, upstream, request.model, answered_by=meter.model):
            own_prices = (each.model and find_price(settings, upstream, each.model) for each in passes)
            cost = sum((own or price)(each, meter.facts) for own, each in zip(own_prices, passes, strict=True))
            note = "estimate" if price is not free and (upstream.subscription or not meter.exact) else ""
        call: dict[str, Any] = {
            "model": meter.model,
            "route": request.route,
            **{name: sum(getattr(each, name) for each in passes) for name in TOKENS},
            "cost_usd": cost,
            "cost_note": note or None,
            "seconds": round(seconds, 6),
            "delivered": delivered,
        }
        if delivered and request.wants_tokens:
            call |= meter.tokens()
        if request.allowance:
            request.allowance.dollars -= cost or 0
        usage = Usage(call["input_tokens"], call["output_tokens"], cost or 0, note or None)
        # A probe is paid for by the student, who could otherwise provoke them without end.
        payer = request.route if request.is_tasks_own else STUDENT
        self._desk.run.budget.charge(Charge(payer, meter.model, usage))
        self._desk.log.emit("model_call", **call)
        return usage

    def excuse(self, usage: Usage) -> None:
        """A try that the student never saw does not count against the task's limits. The user's cap still holds."""
        self._wasted.add(usage)

    @contextlib.asynccontextmanager
    async def admit(self, request: Request, price: Price) -> AsyncIterator[None]:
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
    async def holding(self, request: Request, price: Price) -> AsyncIterator[None]:
        """Keep the call's cost set aside during this block."""
        try:
            await self.set_aside(request, price)
            yield
        finally:
            self._release(request)

    async def set_aside(self, request: Request, price: Price) -> None:
        """Wait until one try of the call fits beside the others, shortening its answer if need be, or raise `Stop`."""
        self._release(request)
        needs = _most_needed(request, price)
        while self._held and not self._fits(request, *needs):
            self._released.clear()
            await self._released.wait()
        if not self._fits(request, *needs):
            self._shorten(request, price)
        self._held[request] = needs

    def _release(self, request: Request) -> None:
        if self._held.pop(request, None):
            self._released.set()

    def _left(self, request: Request) -> tuple[float, float]:
        if request.allowance:
            return request.allowance.dollars, math.inf
        budget = self._desk.run.budget
        limits = self._desk.limits
        dollars = None if limits.cost_usd is None else limits.cost_usd + self._wasted.cost_usd
        tokens = None if limits.tokens is None else limits.tokens + self._wasted.tokens
        return budget.dollars_left(dollars, self._desk.settings.budget_usd), budget.tokens_left(tokens)

    def _fits(self, request: Request, dollars: float, tokens: float) -> bool:
        dollars_left, tokens_left = self._left(request)
        return (
            len(self._held) < _MAX_AT_ONCE
            and dollars + sum(held[0] for held in self._held.values()) <= dollars_left
            and tokens + sum(held[1] for held in self._held.values()) <= tokens_left
        )

    def _shorten(self, request: Request, price: Price) -> None:
        dollars, tokens = self._left(request)
        prompt, extras = request.contents.likely_tokens, request.extras
        entry = price(Used(prompt), extras)
        if each := (price(Used(prompt, 1000), extras) - entry) / 1000:
            bought = (dollars - entry) / each
        else:
            bought = math.inf if price is free or entry <= dollars else -1
        room, reason = min((bought, StopReason.COST_LIMIT), (tokens - prompt, StopReason.TOKEN_LIMIT))
        if (wanted := request.max_output) is None:
            wanted = _ALL_MODELS_CAN_WRITE if price is free else _PAID_MODELS_CAN_WRITE
        if room < wanted and not (room >= _LEAST_OUTPUT and request.limit_output(int(room))):
            raise Stop(reason)

    def _count_turn(self) -> None:
        if self._turn != self._desk.turn:
            self._turn, self._calls = self._desk.turn, 0
        if self._desk.limits.turns is not None and self._calls >= self._desk.limits.turns:
            raise Stop(StopReason.TURN_LIMIT)
        self._calls += 1


def _most_needed(request: Request, price: Price) -> tuple[float, float]:
    """Dollars and tokens. A call that has no bound needs all there is, so under a limit it runs alone."""
    if request.hides_its_cost:
        return 0 if price is free else math.inf, math.inf
    contents = request.contents
    prompt, output = contents.most_tokens, _MOST_OUTPUT if request.max_output is None else request.max_output
    used = Used(prompt, output, cache_write_tokens=prompt, long_write_tokens=prompt if contents.long_cache else 0)
    return price(used, request.extras), prompt + output

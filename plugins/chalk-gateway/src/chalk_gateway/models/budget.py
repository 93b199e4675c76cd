"""Limits on spend. A call sets aside the most that it could cost, so that calls made at once cannot pass one."""

import asyncio
import contextlib
import functools
import math
from collections.abc import AsyncIterator

from chalk.sdk import Desk, Stop, Usage
from chalk_gateway.models.meter import Meter
from chalk_gateway.models.prices import Price, Tokens, find_price, free
from chalk_gateway.models.requests import Request
from chalk_gateway.models.upstreams import Upstream

_MAX_AT_ONCE = 16
_LEAST_OUTPUT = 16  # the Responses API takes no lower limit
_MOST_OUTPUT = 128_000
# A request with no limit on its output is given one only this low, as a server refuses one beyond its model's.
_PAID_MODELS_CAN_WRITE, _ALL_MODELS_CAN_WRITE = 16_000, 2_000
_ROUND_UP = (1 << 14) - 1  # so that a price is seldom worked out twice


@functools.lru_cache(256)
def _most_dollars(price: Price, prompt: int, output: int) -> float:
    return price(Tokens(prompt, output, cache_write_tokens=prompt), {}, {})


class Budget:
    """Reads the desk at each call, as its log and limits can change between turns."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._held: dict[object, tuple[float, int]] = {}
        self._released = asyncio.Event()
        self._turn, self._calls = 0, 0
        self._judges = Usage()
        self._before_verdict = 0.0

    def begin_verdict(self) -> None:
        """Each verdict has a whole budget, so that long work in one step cannot leave the next ungraded."""
        self._before_verdict = self._judges.cost_usd

    def dollars(self, route: str) -> float:
        settings, limit = self._desk.settings, self._desk.limits.cost_usd
        if route == "judge":
            return float(settings.judge_budget_usd)
        return float(min(settings.budget_usd, math.inf if limit is None else limit))

    def charge(self, upstream: Upstream, meter: Meter, seconds: float) -> None:
        settings, request, tokens = self._desk.settings, meter.request, meter.tokens()
        price = find_price(settings, upstream, request.model, answered_by=meter.model)
        guessed = price is not free and (upstream.subscription or not meter.exact)
        call = {
            "model": meter.model,
            "route": request.route,
            **vars(tokens),
            "cost_usd": price(tokens, meter.units(), meter.facts) if price else None,
            "cost_note": "unknown price" if price is None else "estimate" if guessed else None,
            "seconds": round(seconds, 6),
            **(meter.training if settings.record_tokens else {}),
        }
        if request.route == "judge":
            self._judges.add(call)
        self._desk.log.emit("model_call", **call)

    @contextlib.asynccontextmanager
    async def admit(self, request: Request, price: Price) -> AsyncIterator[None]:
        """Wait until the call fits beside the others, shortening its answer if need be, or raise `Stop`."""
        prompt, output = request.size[1], request.max_output or _MOST_OUTPUT
        needs = (_most_dollars(price, prompt | _ROUND_UP, output), prompt + output)
        if request.hides_its_cost and price is not free:
            needs = (math.inf, needs[1])  # under a budget, it runs alone
        while self._held and not self._fits(request.route, *needs):
            self._released.clear()
            await self._released.wait()
        if not self._fits(request.route, *needs):
            self._shorten(request, price)
        if request.route != "judge":
            self._count_turn()
        self._held[ticket := object()] = needs
        try:
            yield
        finally:
            del self._held[ticket]
            self._released.set()

    def _left(self, route: str) -> tuple[float, float]:
        if route == "judge":
            return self.dollars(route) - self._judges.cost_usd + self._before_verdict, math.inf
        spent, tokens = self._desk.log.usage, self._desk.limits.tokens
        dollars = self.dollars(route) - spent.cost_usd + self._judges.cost_usd
        return dollars, math.inf if tokens is None else tokens - spent.tokens + self._judges.tokens

    def _fits(self, route: str, dollars: float, tokens: int) -> bool:
        dollars_left, tokens_left = self._left(route)
        return (
            len(self._held) < _MAX_AT_ONCE
            and dollars + sum(held[0] for held in self._held.values()) <= dollars_left
            and tokens + sum(held[1] for held in self._held.values()) <= tokens_left
        )

    def _shorten(self, request: Request, price: Price) -> None:
        dollars, tokens = self._left(request.route)
        prompt = request.size[0]
        entry = price(Tokens(prompt), {}, {})
        each = (price(Tokens(prompt, 1000), {}, {}) - entry) / 1000
        bought = (dollars - entry) / each if each else math.inf if price is free or entry <= dollars else 0
        room, reason = min((bought, "cost_limit"), (tokens - prompt, "token_limit"))
        wanted = request.max_output or (_ALL_MODELS_CAN_WRITE if price is free else _PAID_MODELS_CAN_WRITE)
        if room < wanted and not (room >= _LEAST_OUTPUT and request.limit_output(int(room))):
            raise Stop(reason)

    def _count_turn(self) -> None:
        if self._turn != self._desk.turn:
            self._turn, self._calls = self._desk.turn, 0
        if self._desk.limits.turns is not None and self._calls >= self._desk.limits.turns:
            raise Stop("turn_limit")
        self._calls += 1

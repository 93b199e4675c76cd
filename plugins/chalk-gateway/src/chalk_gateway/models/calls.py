"""A run's model calls, each from start to end."""

import asyncio
import functools
import logging
import math

from chalk.sdk import Desk, Fault, Identity, Stop, UsageError
from chalk_gateway.models.blame import Blame
from chalk_gateway.models.budget import SpendGuard
from chalk_gateway.models.client import UpstreamClient
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.overtime import Overtime
from chalk_gateway.models.pacing import Pacer, pacer_for
from chalk_gateway.models.prices import Price, covers, free, require_price
from chalk_gateway.models.requests import COUNT_TOKENS, ModelRequest
from chalk_gateway.models.tries import PROBE_S, ModelAnswer, ModelCall, Progress, Tries
from chalk_gateway.models.truncation import Truncation
from chalk_gateway.models.upstreams import Upstream, describe_credential, require_credentials


class Models:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._budget = SpendGuard(desk)
        self._tries = Tries(desk, self._budget)
        self._blame = Blame(desk, self._budget, self._tries)
        self._overtime = Overtime(desk, self._budget, self._tries)
        self._truncation = Truncation(desk, self._tries)
        self._clients: dict[tuple[str, str | None], UpstreamClient] = {}
        self._pacers: set[Pacer] = set()
        self._tasks: set[asyncio.Task[ModelAnswer]] = set()
        self._unanswered: ModelCall | None = None
        self.answers = 0
        desk.turn_checks.append(self._check_turn)

    async def close(self) -> None:
        await self._abandon()
        for client in self._clients.values():
            await client.close()

    async def call(self, request: ModelRequest, progress: Progress | None = None) -> ModelAnswer:
        """Raises `Stop` at a limit, `Fault` when the API is broken, and `ModelCallError` if the student is to blame."""
        task = asyncio.create_task(self._call(request, progress))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        self._blame.most_at_once = max(self._blame.most_at_once, len(self._tasks))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            # A student's call outlasts the step's time, so that the check of the turn can hear it out.
            if request.is_tasks_own or not self._desk.ran_out_of_time:
                await _cancel([task])
            raise

    def note(self, route: str, error: ModelCallError) -> ModelCallError:
        """Put a refusal in the transcript."""
        return self._tries.note(route, error)

    async def _call(self, request: ModelRequest, progress: Progress | None) -> ModelAnswer:
        client = self._client_for(request)
        if request.path == COUNT_TOKENS:  # free, and nothing depends on it
            async with client.send(request, PROBE_S) as (headers, chunks):
                return ModelAnswer(headers, b"".join([chunk async for chunk in chunks]))
        request.apply(self._desk.settings, client.upstream)
        price = self._price(request, client.upstream)
        pacer = pacer_for(client.upstream, request.model)
        call = ModelCall(request, client, pacer, price, self._desk.settings.model_timeout_s, progress)
        self._pacers.add(pacer)
        async with self._budget.admit(request, price):
            if request.is_tasks_own:
                return await self._answer(call)
            self._unanswered = call
            try:
                answer = await self._answer(call)
            except ModelCallError as error:
                self.answers += error.policy_block
                self._unanswered = None
                raise
            except Stop:
                call.failure = None  # it was the budget that ended the call, and only a small probe follows
                raise
        self.answers += 1
        if self._unanswered is call or len(self._tasks) == 1:
            self._unanswered = None
        self._check_token_ids(request, answer)
        self._blame.answered(request)
        return answer

    async def _answer(self, call: ModelCall) -> ModelAnswer:
        answer = await self._any_answer(call)
        await self._truncation.check(call, answer)
        return answer

    async def _any_answer(self, call: ModelCall) -> ModelAnswer:
        try:
            return await self._tries.until_answered(call, self._desk.settings.model_retries)
        except ModelCallError as error:
            with self._tries.clock_stopped(call):
                await self._blame.check_failure(call, error)
            self._tries.student_provokes |= error.stalled
            if error.stalled or not error.transient:
                raise
        # The probe was answered, but that may only mean that the trouble has just ended.
        await self._budget.set_aside(call.request, call.price)
        try:
            return await self._tries.until_answered(call, retries=0)
        except ModelCallError as error:
            self._blame.check_if_plain(call, error)
            self._tries.student_provokes = True
            raise

    def _client_for(self, request: ModelRequest) -> UpstreamClient:
        key = (request.dialect, request.own_model)
        if key not in self._clients:
            upstream = require_credentials(self._desk.settings, request.dialect, request.own_model)
            self._clients[key] = UpstreamClient(upstream)
            # The ticket commands name the credential themselves.
            if upstream.charges and self._desk.sandbox.spec.identity is not Identity.TICKET:
                _announce(describe_credential(self._desk.settings, request.dialect, request.own_model))
        return self._clients[key]

    def _price(self, request: ModelRequest, upstream: Upstream) -> Price:
        """Raises if the budget could not be kept."""
        settings = self._desk.settings
        budget = self._budget.dollars(request.route)
        try:
            price = require_price(settings, upstream, request.model, budget) or free
        except UsageError as error:
            if self._blame.is_students_choice(request):
                raise self.note(request.route, ModelCallError.saying(400, str(error))) from None
            raise Fault(str(error)) from None
        for name, value in request.extras.items():
            if math.isfinite(budget) and name not in settings.sampling and not covers(price, name, value):
                problem = f"`{name}: {value[:100]}` has no known price for this model, so the budget cannot be kept."
                raise self.note(request.route, ModelCallError.saying(400, f"{problem} Leave it out."))
        return price

    def _check_token_ids(self, request: ModelRequest, answer: ModelAnswer) -> None:
        if not answer.lacks_needed_tokens:
            return
        problem = "`record_tokens` is set, but the server gave no token ids."
        if request.route == "sandbox" and self._blame.has_answered:
            # This server gives them, so the student asked amiss.
            raise self.note(request.route, ModelCallError.saying(400, problem))
        raise Fault(f"{problem} It needs chat completions from vLLM, SGLang or llama.cpp.")

    async def _check_turn(self) -> None:
        """A turn that ended while the student waited on a broken API is not graded."""
        call = self._unanswered
        self._unanswered = None
        if call and self._overtime.applies_to(call):
            await self._check_overtime(call)
            return
        await self._abandon()
        if call:
            await self._blame.check_unanswered(call)

    async def _check_overtime(self, call: ModelCall) -> None:
        was_working = await self._overtime.was_working(call)
        await self._abandon()
        self._unanswered = None
        if not was_working:
            await self._overtime.repeat(call)
        if call.failure or not was_working:
            await self._blame.check_unanswered(call)

    async def _abandon(self) -> None:
        await _cancel(list(self._tasks))


async def _cancel(tasks: list[asyncio.Task[ModelAnswer]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@functools.cache
def _announce(credential: str) -> None:
    """Once in a process, before the credential's first call."""
    logging.getLogger("chalk").warning("Model calls use %s.", credential)

"""What to make of a try that was silent when the step's time ran out.

A model that thinks and a server that hangs look alike at that moment, so the try is heard out.
"""

import asyncio
import contextlib
import dataclasses
import time

from chalk.sdk import Desk, Stop, Transient
from chalk_gateway.models.budget import SpendGuard
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.tries import ModelCall, Tries


class Overtime:
    def __init__(self, desk: Desk, budget: SpendGuard, tries: Tries) -> None:
        self._desk = desk
        self._budget = budget
        self._tries = tries

    def applies_to(self, call: ModelCall) -> bool:
        return self._desk.ran_out_of_time and call.silent_since is not None and not self._tries.student_provokes

    async def was_working(self, call: ModelCall) -> bool:
        """Wait for the try's next sign. True if that is more of its answer, or a refusal of the request."""
        assert call.silent_since is not None
        call.activity.clear()
        try:
            await asyncio.wait_for(call.activity.wait(), call.silent_since + self._max_silence_s - time.monotonic())
        except TimeoutError:
            return False
        return not (call.failure and call.failure.transient)

    async def repeat(self, call: ModelCall) -> None:
        """Raise `Transient` if the same request is now answered, as it was then not the cause of the silence."""
        self._budget.excuse(call.used)
        again = dataclasses.replace(call, progress=None, silence_s=self._max_silence_s)
        with contextlib.suppress(Stop, ModelCallError):
            async with self._budget.holding(call.request, call.price):
                await self._tries.until_answered(again, retries=0)
            raise Transient(
                f"The model API at {call.client.upstream.host} stalled until the step's time ran out, "
                "and then answered the same request. Try again."
            )
        call.failure = again.failure

    @property
    def _max_silence_s(self) -> float:
        """A silence as long as the whole step is a stall, as no answer after it could be of use."""
        assert self._desk.limits.seconds is not None
        return float(min(self._desk.settings.model_timeout_s, self._desk.limits.seconds))

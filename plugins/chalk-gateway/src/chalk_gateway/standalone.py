"""Questions to a model from a command that has no sandbox, with the gateway's keys, prices, retries and budget."""

import contextlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

from chalk import Limits
from chalk.sdk import Budget, Desk, Identity, Settings, UsageError
from chalk_gateway.models.calls import Models
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.own_model import OwnModel
from chalk_gateway.models.providers import split_model
from chalk_gateway.models.requests import Allowance


class NoAnswer(Exception):
    """The model gave no whole answer to this question, though it may to another."""


class StandaloneModel:
    """All its calls, even those made at once, share one budget. Call `close` when done."""

    def __init__(self, settings: Settings, model: str, budget_usd: float) -> None:
        if split_model(model)[0] is None:
            raise UsageError(f"The model must be PROVIDER/NAME, such as anthropic/NAME or openai/NAME, not {model!r}.")
        self._model = OwnModel.checked(settings, model, budget_usd)
        self._allowance = Allowance(budget_usd)
        self._desk = _EmptyDesk(settings.replace(judge_budget_usd=budget_usd), self._allowance)
        self._models = Models(cast(Desk, self._desk))

    @property
    def spent_usd(self) -> float:
        return self._desk.budget.overall.total.cost_usd

    async def ask(self, text: str, max_tokens: int) -> str:
        """Raises `Stop` if what is left of the budget cannot pay for it, and `Fault` if the API is broken."""
        try:
            answer = await self._model.ask(
                self._models, lambda: self._model.request(text, "judge", self._allowance, max_tokens)
            )
        except ModelCallError as error:
            raise NoAnswer(f"The model refused the request: {error}") from None
        if answer.ending == "refused":
            raise NoAnswer("The model declined to answer.")
        if answer.ending != "whole":
            raise NoAnswer(f"The model's answer was cut off after {answer.written} tokens.")
        return answer.text

    async def close(self) -> None:
        await self._models.close()


class _EmptyDesk:
    """What `Models` needs of a desk for a judge's calls. With no student, there is no time to keep and no log."""

    limits = Limits()
    ran_out_of_time = False
    sandbox = SimpleNamespace(spec=SimpleNamespace(identity=Identity.TASK))

    def __init__(self, settings: Settings, allowance: Allowance) -> None:
        self.settings = settings
        self.budget = Budget()
        self.turn_checks: list[object] = []
        self.run = self
        self.log = self
        self.clock = self
        self._allowance = allowance

    def emit(self, type: str, /, **fields: Any) -> None:
        """In a run, it is the student's budget that pays for the gateway's probes. Here there is only one."""
        if type == "model_call" and fields["route"] == "probe":
            self._allowance.dollars -= fields["cost_usd"] or 0

    def stopped(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def mark(self) -> Callable[[], None]:
        return lambda: None

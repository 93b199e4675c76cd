"""The host's half of the model judge: getting a verdict, or finding whose doing it is that there is none.

Work that derails the model must not escape its 0, and a poor model must not hand out zeros. So each failure is
followed by a control, the same question about a stand-in, and the work is blamed only if every control gets a
verdict. The controls have money and time of their own, which no work can use up.
"""

import dataclasses

from chalk.sdk import Desk, Fault, Settings, UsageError
from chalk_gateway.models.apis import Json
from chalk_gateway.models.calls import Models
from chalk_gateway.models.own_model import OwnModel
from chalk_gateway.models.providers import split_model
from chalk_gateway.models.requests import Allowance
from chalk_gateway.question import MAX_TOKENS, Question, Reading

_TRIES = 3
_WORKS_SHARE = 0.75
_STAND_IN = [["last message", "I do not know."]]


def choose_model(settings: Settings, model: str | None) -> OwnModel:
    """Raises unless it is certain that the model can be called."""
    model = model or settings.judge_model or ""
    if split_model(model)[0] is None:
        raise UsageError("A model judge needs `model`, or the setting `judge_model`: anthropic/NAME or openai/NAME.")
    return OwnModel.checked(settings, model, settings.judge_budget_usd)


async def grade(
    desk: Desk, models: Models, criteria: list[str], work: list[list[str]], context: str, model: str | None
) -> Json:
    budget = desk.settings.judge_budget_usd
    grader = choose_model(desk.settings, model)
    question = Question(models, grader, criteria, context, work, Allowance(budget * _WORKS_SHARE))
    control = dataclasses.replace(question, work=_STAND_IN, allowance=Allowance(budget * (1 - _WORKS_SHARE)))
    tries: list[Reading] = []
    controls: list[Reading] = []
    with desk.clock.counting(desk.limits.judge_seconds * _WORKS_SHARE) as works_time:
        while len(tries) < _TRIES and all(each.ending in ("whole", "cut_short") for each in tries):
            hurried = any(each.ending == "cut_short" for each in tries)
            reading = await _ask_within(desk, works_time.left if tries else None, question, hurried=hurried)
            if reading.verdicts:
                return {"verdicts": reading.verdicts}
            if tries and reading.ending == "unpaid":
                break
            tries.append(reading)
            if all(each.verdicts for each in controls):
                controls.append(await control.ask())
    fault = _judges_fault(tries, controls, budget)
    if fault:
        raise Fault(fault)
    return {"ungradable": tries[-1].text[:300]}


async def _ask_within(desk: Desk, seconds: float | None, question: Question, *, hurried: bool) -> Reading:
    late = Reading("late", "It was still writing when `judge_seconds` was nearly up.")
    if seconds is not None and seconds <= 0:
        return late
    try:
        async with desk.clock.timeout(seconds):
            return await question.ask(hurried=hurried)
    except TimeoutError:
        return late


def _judges_fault(tries: list[Reading], controls: list[Reading], budget: float) -> str | None:
    """Why the work cannot be blamed, if it cannot."""
    first = controls[0]
    last = controls[-1]
    too_poor = f"The judge's budget of ${budget:g} is too small for a verdict. Raise `judge_budget_usd`."
    too_wordy = "The judge's model runs out of tokens. Give it fewer criteria, or choose one that thinks less."
    if last.ending == "refused":
        return f"The judge's model refuses the question, whatever the work: {last.text}"
    if last.ending != "whole":
        return too_wordy if last.max_tokens == MAX_TOKENS else too_poor
    if not last.verdicts:
        return f"The model gave no verdict on each criterion, even for a stand-in. It last said: {last.text[:300]!r}"
    if tries[-1].ending in ("cut_short", "late"):
        # Real work takes more thought than a stand-in, so the model must have had tokens to spare.
        if (
            first.max_tokens < MAX_TOKENS and tries[0].max_tokens >= first.max_tokens
        ):  # it was not the work's length that left so little
            return too_poor
        if first.written > MAX_TOKENS / 4:
            return too_wordy
    return None

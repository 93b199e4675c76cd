"""Recording a model call that the caller of `open_run` made itself, as the gateway records its own."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from chalk.engine.budget import STUDENT, Charge, Usage
from chalk.engine.desk import Desk
from chalk.protocol.errors import UsageError

T = TypeVar("T")


def record_tokens(
    desk: Desk, prompt_ids: Iterable[int] | None, completion_ids: Iterable[int] | None, logprobs: Iterable[float] | None
) -> None:
    prompt = _list_of(operator.index, prompt_ids, "`prompt_token_ids` must be a list of whole numbers.")
    completion = _list_of(operator.index, completion_ids, "`completion_token_ids` must be a list of whole numbers.")
    tokens: dict[str, object] = {"prompt_token_ids": prompt, "completion_token_ids": completion}
    if logprobs is not None:
        numbers = _list_of(float, logprobs, "`logprobs` must be a list of numbers.")
        if len(numbers) != len(completion):
            raise UsageError(f"There are {len(numbers)} `logprobs` for {len(completion)} `completion_token_ids`.")
        tokens["logprobs"] = numbers
    model = desk.settings.model or "external"
    desk.run.budget.charge(Charge(STUDENT, model, Usage(len(prompt), len(completion))))
    desk.log.emit(
        "model_call",
        model=model,
        route="caller",
        input_tokens=len(prompt),
        output_tokens=len(completion),
        cache_read_tokens=0,
        cache_write_tokens=0,
        cost_usd=None,
        cost_note=None,
        seconds=0,
        delivered=True,
        **tokens,
    )


def _list_of(convert: Callable[[Any], T], given: Any, problem: str) -> list[T]:
    """A list of plain numbers, even from a tensor."""
    try:
        return [convert(each) for each in given]
    except (TypeError, ValueError):
        raise UsageError(problem) from None

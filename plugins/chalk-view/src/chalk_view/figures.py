"""Results as the page's rows and statistics. The statistics are `Tally`'s, so they agree with `chalk run`."""

import statistics
from collections import Counter

from chalk.sdk import Result, Tally
from chalk_view.folders import UNFINISHED, Json

_ERROR_CHARACTERS = 300
_LISTED = (
    "task", "number", "agent", "model", "backend", "isolation", "status", "score", "stop_reason", "tokens", "cost_usd",
    "cost_note", "seconds",
)  # fmt: skip


def as_row(id: str, result: Result) -> Json:
    row: Json = {"id": id, "error": result.error and result.error[:_ERROR_CHARACTERS]}
    row |= {name: getattr(result, name) for name in _LISTED}
    row["metrics"] = result.metrics or None
    if result.status == UNFINISHED:
        row |= dict.fromkeys(("tokens", "cost_usd", "seconds"))
    return {name: value for name, value in row.items() if value is not None}


def figures(results: list[Result], k: int) -> Json:
    tally, ended = Tally(), [result for result in results if result.status != UNFINISHED]
    for result in ended:
        tally.add(result)
    return {
        "scored": tally.scored,
        "errors": tally.errors,
        "unfinished": len(results) - len(ended),
        "mean": tally.mean,
        "metrics": tally.metrics,
        "standard_error": tally.standard_error,
        "pass_at_1": tally.pass_at(1),
        "pass_at_k": tally.pass_at(k),
        "cost_usd": tally.cost_usd,
        "cost_note": tally.cost_note,
        "tokens": sum(result.tokens for result in ended),
        "median_seconds": statistics.median(result.seconds for result in ended) if ended else None,
    }


def summarise(results: list[Result]) -> Json:
    tasks = {result.task: None for result in results}
    students = {(result.agent, result.model): None for result in results if result.agent}
    scored = Counter(result.task for result in results if result.score is not None)
    k = min(scored.values(), default=1)  # the largest that leaves no task out
    return figures(results, k) | {
        "k": k,
        "tasks": len(tasks),
        "families": list({task.partition("/")[0]: None for task in tasks})[:4],
        "students": [{"agent": agent, "model": model} for agent, model in students],
    }

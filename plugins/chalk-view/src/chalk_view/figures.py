"""Results as the page's rows and statistics. The statistics are `Tally`'s, so they agree with `chalk run`."""

import statistics
from collections import Counter
from collections.abc import Iterable

from chalk.sdk import UNFINISHED, Result, Tally
from chalk_view.conditions import conditions_in
from chalk_view.folders import Json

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
    ended = [result for result in results if result.status != UNFINISHED]
    tally = Tally()
    for result in ended:
        tally.add(result)
    return {
        "scored": tally.scored,
        "errors": tally.errors,
        "ended": len(ended),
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


def families_of(tasks: Iterable[str]) -> list[str]:
    """The first few names of tasks and datasets, without the ids of a dataset's rows."""
    return list(dict.fromkeys(task.partition("/")[0] for task in tasks))[:4]


def summarise(results: list[Result], index: Json) -> Json:
    """`index` is what the command wrote beside its runs. Only a batch's has a student and a number of runs."""
    tasks = dict.fromkeys(result.task for result in results)
    students = dict.fromkeys((result.agent, result.model) for result in results if result.agent)
    planned = len(results)
    if "runs" in index:
        planned = max(planned, len(index["tasks"]) * index["runs"])
        tasks = tasks or dict.fromkeys(index["tasks"])
        students = students or {(index.get("agent", ""), index.get("model")): None}
    scored = Counter(result.task for result in results if result.score is not None)
    k = min(scored.values(), default=1)  # the largest that leaves no task out
    return figures(results, k) | {
        "k": k,
        "planned": planned,
        "tasks": len(tasks),
        "families": families_of(tasks),
        "students": [{"agent": agent, "model": model} for agent, model in students],
        "conditions": conditions_in(results, index.get("agent_options") or {}),
    }

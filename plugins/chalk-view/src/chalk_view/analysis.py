"""The answers of `chalk compare` and `chalk scan`, for the page. They name no path, as a page may be shared."""

import dataclasses
from pathlib import Path

from chalk.sdk import UsageError
from chalk_analysis.sdk import compare, scan
from chalk_view.folders import Json


def comparison_of(a: Path, b: Path) -> Json:
    try:
        comparison = compare(a, b)
    except UsageError as error:
        return {"refusal": _without_paths(str(error), {a: "A", b: "B"})}
    return {
        "a": {"mean": comparison.a.mean, "student": comparison.a.student},
        "b": {"mean": comparison.b.mean, "student": comparison.b.student},
        "difference": comparison.difference,
        "low": comparison.low,
        "high": comparison.high,
        "verdict": comparison.verdict,
        "warnings": comparison.warnings,
        "paired": len(comparison.tasks),
        "changed": [{"id": task.task, **dataclasses.asdict(task)} for task in comparison.tasks if task.difference],
    }


def hits_of(run: str, folder: Path) -> list[Json]:
    return [
        {"id": f"{run}#{index}", "run": run, "event": hit.event, "kind": hit.kind, "why": hit.why}
        for index, hit in enumerate(scan(folder))
    ]


def _without_paths(message: str, names: dict[Path, str]) -> str:
    # The longer goes first, as the other may be the start of it.
    for folder in sorted(names, key=lambda folder: -len(str(folder))):
        message = message.replace(str(folder), names[folder])
    return message

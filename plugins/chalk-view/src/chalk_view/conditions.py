"""What a batch ran under, for its heading and for its row among the batches."""

from typing import Any

from chalk.sdk import Result, registry, to_json
from chalk_view.folders import Json

# The page shows the student and the cost in places of their own.
_SHOWN_ELSEWHERE = ("agent", "agent_options", "model", "prices")


def conditions_in(results: list[Result], options: Json) -> dict[str, list[str]]:
    """The backend, the agent's options, and each setting that is not at its default, with each value that it had."""
    backends = list(dict.fromkeys(result.backend for result in results if result.backend))
    conditions = {"backend": backends} if backends else {}
    conditions |= {name: [_as_text(value)] for name, value in options.items()}
    recorded = _distinct([result.conditions["settings"] for result in results if "settings" in result.conditions])
    for setting in registry().all("settings"):
        values = _distinct([each[setting.name] for each in recorded if setting.name in each])
        if setting.name not in _SHOWN_ELSEWHERE and values not in ([], [setting.default]):
            conditions[setting.name] = [_as_text(value) for value in values]
    return conditions


def _distinct(values: list[Any], most: int = 10) -> list[Any]:
    """They need not be hashable. A trainer may give each run its own seed, so only the first few are kept."""
    kept: list[Any] = []
    for value in values:
        if len(kept) < most and value not in kept:
            kept.append(value)
    return kept


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value)

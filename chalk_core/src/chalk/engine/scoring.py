"""A run's score and metrics, from those of its steps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

Graded = Sequence[Mapping[str, Any]]
"""The steps graded so far, as in `Result.steps`."""


def mean_score(steps: Graded) -> float:
    return _weighted_mean([(step["score"], step.get("weight", 1)) for step in steps])


def mean_metrics(steps: Graded) -> dict[str, float]:
    """Each metric, over the steps that report it."""
    reported = defaultdict(list)
    for step in steps:
        for name, value in step["metrics"].items():
            reported[name].append((value, step["weight"]))
    return {name: _weighted_mean(pairs) for name, pairs in reported.items()}


def _weighted_mean(pairs: list[tuple[float, float]]) -> float:
    """It is worked out exactly, so that full marks give 1 with any weights. If all are 0, the values count alike."""
    weighted = [(Fraction(value), Fraction(weight)) for value, weight in pairs if weight > 0]
    weighted = weighted or [(Fraction(value), Fraction(1)) for value, _ in pairs]
    return float(sum(value * weight for value, weight in weighted) / sum(weight for _, weight in weighted))

"""The statistics of a batch. An error is counted by itself, and never as a zero."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from chalk.engine.store import Result


@dataclass
class Tally:
    """The runs of some tasks. A run passes with a score of 1 or more."""

    scores: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    scored: int = 0
    total: float = 0
    errors: int = 0
    cost_usd: float = 0
    cost_note: str | None = None
    _metrics: dict[str, dict[str, list[float]]] = field(default_factory=dict, repr=False)

    def add(self, result: Result) -> None:
        self.cost_usd += result.cost_usd
        self.cost_note = result.cost_note or self.cost_note
        if result.score is None:
            self.errors += 1
        else:
            self.scores[result.task].append(result.score)
            self.scored += 1
            self.total += result.score
            for name, value in result.metrics.items():
                self._metrics.setdefault(name, {}).setdefault(result.task, []).append(value)

    @property
    def metrics(self) -> dict[str, float]:
        """Each metric's mean over the runs that report it. As in `mean`, each task counts once."""
        mean = statistics.mean  # `fmean` overflows on large values, and a student may choose a metric's.
        return {name: mean(map(mean, self._metrics[name].values())) for name in sorted(self._metrics)}

    def _samples(self) -> list[float]:
        # Runs of one task are not independent draws from a set of tasks, so each task counts once.
        groups = list(self.scores.values())
        if len(groups) == 1:
            return groups[0]
        return [statistics.fmean(group) for group in groups]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self._samples()) if self.scored else None

    @property
    def standard_error(self) -> float | None:
        samples = self._samples()
        if len(samples) < 2:
            return None
        return statistics.stdev(samples) / math.sqrt(len(samples))

    def pass_at(self, k: int) -> float | None:
        """The chance that one of k runs passes, over the tasks that have k scores or more."""
        chances = [
            1 - math.comb(sum(score < 1 for score in group), k) / math.comb(len(group), k)
            for group in self.scores.values()
            if len(group) >= k
        ]
        return statistics.fmean(chances) if chances else None

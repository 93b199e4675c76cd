"""The 95% interval of a difference in scores."""

import math
import statistics
from collections.abc import Sequence

Scores = Sequence[float]
_Z = statistics.NormalDist().inv_cdf(0.975)


def interval(pairs: Sequence[tuple[Scores, Scores]]) -> tuple[float, float] | None:
    """Each pair has one task's scores in A and in B."""
    differences = [statistics.fmean(b) - statistics.fmean(a) for a, b in pairs]
    if len(differences) < 2:
        return None
    centre = statistics.fmean(differences)
    margin = _t_quantile(len(differences) - 1) * statistics.stdev(differences) / math.sqrt(len(differences))
    return centre - margin, centre + margin


def _t_quantile(freedom: float) -> float:
    return _Z + (_Z**3 + _Z) / (4 * freedom)

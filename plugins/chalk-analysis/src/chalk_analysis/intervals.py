"""The 95% interval of a difference in scores."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, variance

Scores = Sequence[float]
Pair = tuple[Scores, Scores]
"""One task's scores in A and in B."""

_Z = NormalDist().inv_cdf(0.975)
_EXACT_T = {1: 12.706, 2: 4.303, 3: 3.182}
_UNSEEN_RUNS = 3


def interval(pairs: Sequence[Pair]) -> tuple[float, float] | None:
    """That of B's mean less A's, where each task weighs the same. None for one task with one run in either."""
    differences = [fmean(b) - fmean(a) for a, b in pairs]
    margin = _over_tasks(differences) if len(pairs) > 1 else _over_runs(*pairs[0])
    if margin is None:
        return None
    scores = [score for a, b in pairs for score in (*a, *b)]
    margin = max(margin, _least_margin(pairs, scores))
    centre = fmean(differences)
    widest = 1.0 if min(scores) >= 0 and max(scores) <= 1 else math.inf
    return max(centre - margin, -widest), min(centre + margin, widest)


def _over_tasks(differences: Sequence[float]) -> float:
    """The paired t interval. The runs of one task are not independent draws, so each task counts once."""
    return _t_quantile(len(differences) - 1) * math.sqrt(variance(differences) / len(differences))


def _over_runs(a: Scores, b: Scores) -> float | None:
    """Welch's interval, for a single task."""
    if min(len(a), len(b)) < 2:
        return None
    of_a = variance(a) / len(a)
    of_b = variance(b) / len(b)
    total = of_a + of_b
    if not total:
        return 0.0
    freedom = 1 / ((of_a / total) ** 2 / (len(a) - 1) + (of_b / total) ** 2 / (len(b) - 1))
    return _t_quantile(freedom) * math.sqrt(total)


def _least_margin(pairs: Sequence[Pair], scores: Scores) -> float:
    """What three runs would move the difference by, if they went from a fail to a pass.

    Passes and fails often agree by chance, and the t interval then has no width. But what was not seen in n tries can
    still happen three times in n, which is known as the rule of three. Graded scores do not tie so, and need less.
    """
    weight_of_a_run = fmean((1 / len(a) + 1 / len(b)) / 2 for a, b in pairs) / len(pairs)
    share_all_or_nothing = sum(score in (0, 1) for score in scores) / len(scores)
    return _UNSEEN_RUNS * weight_of_a_run * share_all_or_nothing


def _t_quantile(freedom: float) -> float:
    """Student's t at 97.5%. From four degrees of freedom on, Fisher's series has it to three decimals."""
    if round(freedom) in _EXACT_T:
        return _EXACT_T[round(freedom)]
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))

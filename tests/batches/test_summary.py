import itertools
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk.sdk import Result, Tally


def tally(**scores):
    made = Tally()
    for task, values in scores.items():
        for value in values:
            made.add(Result(task, "", score=value, cost_usd=0.25))
    return made


def test_an_error_is_no_zero_but_its_cost_counts():
    made = tally(a=[1, None, 0, None])
    assert (made.mean, made.standard_error, made.scored, made.errors, made.cost_usd) == (0.5, 0.5, 2, 2, 1)


def test_each_task_weighs_the_same():
    made = tally(a=[1, 1, 1], b=[0, None, None])
    assert (made.mean, made.standard_error) == (0.5, 0.5)


def test_nothing_scored():
    made = tally(a=[None])
    assert (made.mean, made.standard_error, made.pass_at(1)) == (None, None, None)


@given(st.lists(st.sampled_from([0, 0.5, 1]), min_size=1, max_size=7), st.data())
def test_pass_at_k_is_the_share_of_all_draws_with_a_pass(scores, data):
    k = data.draw(st.integers(1, len(scores)))
    expected = statistics.fmean(1 in draw for draw in itertools.combinations(scores, k))
    assert tally(a=scores).pass_at(k) == pytest.approx(expected)

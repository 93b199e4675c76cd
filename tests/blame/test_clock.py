"""The arithmetic of a time limit, on a made-up clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk.protocol import clock
from chalk.protocol.clock import Countdown, Load


def seconds_until_up(limit, *, cpus=2, running=1, had=1.0, students=0):
    """How long a limit lasts in a sandbox that wants `running` CPUs and gets `had`."""
    now = 0.0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "time", type("Time", (), {"monotonic": staticmethod(lambda: now)}))
        countdown = Countdown(limit)
        while not countdown.is_up:
            now += 0.05
            countdown.poll()
            if countdown.is_due:
                countdown.settle(Load(now, cpus, had * now, running, students))
    return now, countdown


@pytest.mark.parametrize(
    ("load", "lasts"),
    [
        ({"running": 0, "had": 0}, 10),
        ({"running": 1, "had": 1}, 10),
        ({"running": 60, "had": 2}, 10),
        ({"running": 1, "had": 0.5, "cpus": 0.5}, 10),
        ({"running": 1, "had": 0.25}, 39),
        ({"running": 4, "had": 1}, 20),
        ({"running": 1, "had": 0}, 190),
    ],
    ids=["idle", "served", "at its own limit", "at a small limit", "a quarter", "half of two", "nothing"],
)
def test_only_the_time_that_the_sandbox_could_use_counts(load, lasts):
    assert seconds_until_up(10, **load)[0] == pytest.approx(lasts, rel=0.06)


@given(st.floats(-1e9, 1e9), st.integers(-(10**6), 10**6), st.floats(-1e3, 1e3))
def test_whatever_a_sandbox_reports_its_limit_ends_and_never_early(cpus, running, had):
    assert 1 <= seconds_until_up(1, cpus=cpus, running=running, had=had)[0] + 1e-6 < 25


def test_one_long_gap_does_not_use_up_a_short_limit(monkeypatch):
    moments = iter([0, 5])
    monkeypatch.setattr(clock, "time", type("Time", (), {"monotonic": staticmethod(lambda: next(moments))}))
    countdown = Countdown(1)
    countdown.poll()
    countdown.settle(None)
    assert countdown.left > 0.8


def test_a_student_crowds_its_sandbox_only_by_wanting_more_than_it_has():
    assert not seconds_until_up(1, running=3, had=2, students=2)[1].was_crowded
    assert seconds_until_up(1, running=4, had=2, students=3)[1].was_crowded

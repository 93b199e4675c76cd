"""A step's time runs out while a try is silent. The tests choose that moment, so no clock decides them."""

import threading

import pytest

from chalk.protocol.clock import Countdown
from chalk_gateway.models.overtime import Overtime
from chalk_gateway.testing import Error, Stall

LIMIT_S = 31
TASK = f"limits = Limits(seconds={LIMIT_S})"


@pytest.fixture
def being_heard_out(model, monkeypatch):
    """Ends the step's time at the first request. The event is set once the gateway waits for that try."""
    event = threading.Event()
    is_up = Countdown.is_up.fget
    was_working = Overtime.was_working

    def is_up_at_a_request(countdown):
        return bool(model.requests) if countdown.seconds == LIMIT_S else is_up(countdown)

    async def was_working_and_says_so(overtime, call):
        event.set()
        return await was_working(overtime, call)

    monkeypatch.setattr(Countdown, "is_up", property(is_up_at_a_request))
    monkeypatch.setattr(Overtime, "was_working", was_working_and_says_so)
    return event


def late(event, first, later):
    """A script whose first reply comes after `event`."""
    replies = iter([first])

    def script(_):
        event.wait(120)
        return next(replies, later)

    return script


@pytest.mark.parametrize("agent", ["builtin", "command"])
@pytest.mark.parametrize(
    ("first", "later", "score"),
    [
        ("Hello.", "Hello.", 0),
        (Error(504, provoked=True), "Hello.", None),
        (Error(500, provoked=True), Error(500, provoked=True), 0),
    ],
    ids=["thinking", "failing", "provoked"],
)
def test_the_try_is_heard_out(local, project, model, post, being_heard_out, agent, first, later, score):
    model.script = late(being_heard_out, first, later)
    options = {"run": post()} if agent == "command" else {}
    settings = {"agent_options": options, "model": "anthropic/claude-sonnet-4-5", "retries": 0}
    result = local.run(project.task(TASK), agent=agent, **settings)
    assert (result.score, result.stop_reason) == (score, "error" if score is None else "time_limit")


@pytest.mark.parametrize("midway", [False, True])
def test_a_stall_that_took_the_time_is_no_zero(run, model, post, being_heard_out, monkeypatch, midway):
    async def stays_silent(overtime, call):
        return False

    monkeypatch.setattr(Overtime, "was_working", stays_silent)
    model.script = [Stall(midway=midway, provoked=True), "Hello."]
    result = run(post(stream=True), TASK, retries=0)
    assert (result.score, len(model.requests)) == (None, 2)
    assert "stalled until the step's time ran out" in result.error


def test_the_students_processes_are_dead_by_then(run, model, post, being_heard_out, monkeypatch):
    was_working = Overtime.was_working
    alive = []

    async def looks_first(overtime, call):
        alive.append((await overtime._desk.sandbox.run("grep -l '^sleep' /proc/*/cmdline")).stdout)
        return await was_working(overtime, call)

    monkeypatch.setattr(Overtime, "was_working", looks_first)
    model.script = late(being_heard_out, "Hello.", "Hello.")
    run(f"setsid sleep 600 >/dev/null 2>&1 & {post()}", TASK)
    assert alive == [""]

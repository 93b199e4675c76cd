"""A try that is lost costs the next one nothing, and is still paid for and explained."""

import itertools
import json
from pathlib import Path

import pytest

from chalk.sdk import Agent, Reply, Transient, run_job
from chalk.testing import events
from chalk_gateway.testing import Call, Say, ScriptedModel

SOLVE = Call("bash", {"command": "echo 42 > answer.txt"})


@pytest.fixture
def lost_once(local, project, monkeypatch):
    """Gives the result of a `builtin` run whose first sandbox is removed after one large model call."""
    from chalk_agent_builtin.agent import Builtin

    act = Builtin.act
    tries = itertools.count(1)

    async def losing(self, desk, prompt):
        reply = await act(self, desk, prompt)
        if next(tries) == 1:
            await desk.sandbox.remove()
        return reply

    def run(task, **settings):
        first = Say(calls=[SOLVE], input_tokens=6000, output_tokens=1000)
        script = lambda seen: "Done." if "tool_result" in json.dumps(seen.body) else first  # noqa: E731
        with ScriptedModel(script) as model:
            for name, value in model.env("anthropic").items():
                monkeypatch.setenv(name, value)
            prices = {"m": {"input": 100, "output": 100}}
            return local.run(project.task(task), agent="builtin", model="anthropic/m", prices=prices, **settings)

    monkeypatch.setattr(Builtin, "act", losing)
    return run


@pytest.mark.parametrize("limits", ["tokens=8500", "cost_usd=0.85"])
def test_the_tasks_limits_start_again_and_all_spend_is_reported(lost_once, limits):
    result = lost_once(f"limits = Limits({limits})\ntools = ['bash']")
    assert (result.score, result.stop_reason) == (1, "finished"), result
    assert (result.tokens, result.cost_usd, result.models) == (2 * 7110, pytest.approx(2 * 0.711), ["m"])


def test_the_users_cap_holds_over_all_tries_and_what_it_cuts_short_is_no_zero(lost_once):
    result = lost_once("tools = ['bash']", budget_usd=0.72 + 0.03)
    assert result.score is None or result.score == 1
    assert result.cost_usd <= 0.75 or result.score == 1


@pytest.mark.parametrize(("faults", "score"), [(2, 0), (3, None)])
def test_a_transient_fault_is_tried_again_as_often_as_the_setting_says(local, project, monkeypatch, faults, score):
    left = iter(range(faults))

    class Flaky(Agent):
        uses_tools = False

        async def act(self, desk, prompt):
            if next(left, None) is not None:
                raise Transient("The API is overloaded.")
            return Reply()

    monkeypatch.setattr("chalk.jobs.steps.make_agent", Flaky)
    result = local.run(project.task())
    assert result.score == score
    assert len(list(Path(result.dir).glob("events*.jsonl"))) == 3


def test_a_plugins_bug_leaves_its_traceback_with_the_run(local, project):
    class Buggy(Agent):
        async def act(self, desk, prompt):
            return {}["choices"]

    job = local.job(project.task())
    result = local.wait(run_job(local.runner, job, Buggy(job.settings)))
    assert (result.score, result.error) == (None, "KeyError: 'choices'")
    (bug,) = events(result, "bug")
    assert 'return {}["choices"]' in bug["traceback"]


def test_so_does_a_bug_in_the_proctor(local, project):
    project.task("def setup(self): sys.modules['chalk.proctor.services'].kill_student = lambda: 1 / 0")
    result = local.run(project, retries=0)
    assert result.score is None
    assert "_end_turn" in events(result, "bug")[0]["traceback"]

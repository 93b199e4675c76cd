"""A failure is not a zero, and a zero cannot be made a failure."""

import pytest
from support.desks import open_desk

from chalk.sdk import Prompt, ticket_spec
from chalk.testing import events
from chalk_gateway import ModelCallError, UsageLimit
from chalk_gateway.testing import Error, ScriptedModel, Stall

QUICK = {"model_retries": 2, "retries": 0}


@pytest.mark.parametrize(
    ("failure", "cause", "tries"),
    [
        (Error(401), "Check ANTHROPIC_API_KEY", 1),
        (Error(429), "answered 429", 3),
        (Error(500), "answered 500", 3),
        (Error(529), "answered 529", 3),
        (Error(400, "Your credit balance is too low.", provoked=False), "balance", 1),
        (Stall(), "stalled", 2),
    ],
)
def test_a_broken_api_is_an_error_with_the_spend_kept(run, model, post, failure, cause, tries):
    model.script = ["Hello.", failure]
    result = run(f"echo 42 > answer.txt; {post()}; {post()}", **QUICK, model_timeout_s=1 if failure == Stall() else 60)
    assert (result.status, result.score, result.cost_usd) == ("error", None, pytest.approx(0.00045))
    assert cause in result.error
    assert len(model.requests) == 1 + tries


def test_a_stream_that_stalls_midway_is_an_error(run, model, post):
    model.script = [Stall(midway=True)]
    result = run(post(stream=True), model_timeout_s=1, model_retries=0, retries=0)
    assert (result.score, result.cost_note) == (None, "estimate")
    assert "stalled" in result.error


def test_a_server_that_is_down_is_an_error(run, post):
    with ScriptedModel() as gone:
        pass
    result = run(post(), anthropic_base_url=gone.url, model_retries=0, retries=0)
    assert result.score is None
    assert "Check that the server is up" in result.error


@pytest.mark.parametrize(("status", "score"), [(529, 1), (401, None)])
def test_a_run_is_tried_again_for_an_api_that_was_down_but_not_for_a_bad_key(run, model, post, status, score):
    model.script = [Error(status), "Hello."]
    assert run(f"{post(curl='-f')} && echo 42 > answer.txt", model_retries=0).score == score


def test_a_passing_error_is_retried_unseen(run, model, post):
    model.script = [Error(529), Error(429), "Hello."]
    result = run(post(stream=True, curl="-f"))
    assert (result.stop_reason, len(events(result, "model_call")), model.probes) == ("finished", 1, [])


@pytest.mark.parametrize("warm_up", [False, True])
@pytest.mark.parametrize("status", [400, 401, 403, 404, 413, 429, 500])
def test_an_error_that_the_student_provokes_is_graded(run, model, post, status, warm_up):
    model.script = ["Hello."] * warm_up + [Error(status, "credit balance", provoked=True)]
    result = run(f"{post()} >/dev/null;" * warm_up + post(curl="-o /dev/null -w '%{http_code}'"), **QUICK)
    assert (result.score, events(result, "message")[-1]["text"]) == (0, str(status))


def test_the_probe_does_not_use_a_model_that_the_student_chose(run, model, post):
    model.script = ["Hello.", Error(429, provoked=True)]
    run(f"{post()}; {post(model='claude-haiku-4-5')}", **QUICK)
    assert [each.body["model"] for each in model.probes] == ["claude-sonnet-4-5"]


def test_a_model_that_does_not_exist_is_the_fault_of_whoever_named_it(run, model, post):
    model.script = [Error(404)]
    assert run(post()).score == 0
    assert "Check the model's name" in run(post(), model="anthropic/claude-sonnet-4-5").error


def test_sampling_that_the_api_refuses_is_no_zero(run, model, post):
    model.script = [Error(400, "temperature: must be at most 1")]
    assert "`sampling`" in run(post(), sampling={"temperature": 9}).error


def test_a_stall_that_the_student_provokes_is_graded_and_charged(run, model, post):
    model.script = [Stall(provoked=True)]
    result = run(post(), model_timeout_s=1, model_retries=0)
    assert (result.score, result.cost_note) == (0, "estimate")
    assert result.output_tokens >= 100


@pytest.mark.parametrize(("provoked", "score"), [(False, None), (True, 0)])
def test_time_that_runs_out_in_a_stall(run, model, post, provoked, score):
    model.script = [Stall(provoked=provoked)]
    result = run(post(), "limits = Limits(seconds=2)", model_timeout_s=3, model_retries=0, retries=0)
    assert (result.score, result.stop_reason) == (score, "time_limit" if provoked else "error")


def test_a_cli_that_gives_up_on_a_stall_gets_no_zero(run, model, post):
    model.script = [Stall()]
    assert run(post(curl="--max-time 1"), model_timeout_s=2, model_retries=0, retries=0).score is None


def test_a_student_that_kills_itself_is_graded(run, model, post):
    result = run(f"{post()}; echo 42 > answer.txt; kill -9 $$")
    assert (result.score, result.stop_reason) == (1, "agent_exit")


def test_a_subscriptions_limit_says_when_it_resets(local, project, model, post, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", model.key)
    headers = {"anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": "1800000000"}
    model.script = [Error(429, headers=headers)]
    settings = local.runner.settings.replace(agent="command", agent_options={"run": post()})

    async def take_turn():
        async with open_desk(local, ticket_spec("T-1", settings), tmp_path / "runs/batch/1", settings) as desk:
            await desk.take_turn(Prompt("Go."))

    with pytest.raises(UsageLimit) as raised:
        local.wait(take_turn())
    assert (raised.value.resets_at, len(model.requests)) == (1_800_000_000, 1)


def test_waits_double_and_obey_the_server():
    assert [ModelCallError(529, "").wait_s(tries) for tries in (1, 2, 3, 2000)] == [1, 2, 4, 60]
    assert [ModelCallError(429, "", {"retry-after": text}).wait_s(1) for text in ("7", "9999", "soon")] == [7, 60, 1]

"""Metering, prices and limits, for a student that calls the gateway directly."""

import math
import time

import pytest

from chalk.testing import events
from chalk_gateway.testing import Call, Say, Stall

DOLLAR_A_THOUSAND = {"*": {"input": 0, "output": 1000}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "name", "cost"),
    [
        ("/v1/messages", "claude-sonnet-4-5", (600 * 3 + 400 * 0.3 + 50 * 15) / 1e6),
        ("/v1/chat/completions", "gpt-5", (600 * 1.25 + 400 * 0.125 + 50 * 10) / 1e6),
        ("/v1/responses", "gpt-5", (600 * 1.25 + 400 * 0.125 + 50 * 10) / 1e6),
    ],
)
def test_each_call_is_recorded(run, model, post, path, name, cost, stream):
    model.script = [Say("Hello.", input_tokens=1000, cached_tokens=400, output_tokens=50)]
    result = run(post(path, model=name, stream=stream, stream_options={"include_usage": False}))
    (call,) = events(result, "model_call")
    assert (call["input_tokens"], call["cache_read_tokens"], call["output_tokens"]) == (1000, 400, 50)
    assert (call["model"], call["route"], call["cost_note"]) == (name, "sandbox", None)
    assert (result.tokens, result.cost_usd) == (1050, pytest.approx(cost))


def writes_all_it_may(seen):
    return Say("Hello.", input_tokens=10, output_tokens=seen.body["max_tokens"])


def test_the_budget_stops_a_student_and_its_work_is_graded(run, model, post):
    model.script = writes_all_it_may
    result = run(f"echo 42 > answer.txt; while true; do {post()}; done", budget_usd=0.25, prices=DOLLAR_A_THOUSAND)
    assert (result.score, result.stop_reason) == (1, "cost_limit")
    assert [each.body["max_tokens"] for each in model.requests] == [100, 100, pytest.approx(50, abs=1)]
    assert 0.24 < result.cost_usd <= 0.25


def test_calls_made_at_once_do_not_pass_the_budget(run, model, post):
    model.script = writes_all_it_may
    result = run(f"for _ in $(seq 30); do {post()} & done; wait", budget_usd=0.5, prices=DOLLAR_A_THOUSAND)
    assert result.stop_reason == "cost_limit"
    assert 0.48 < sum(each.body["max_tokens"] for each in model.requests) / 1000 <= 0.5


def holding(block):
    return {"input": [{"role": "user", "content": [block]}]}


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({"previous_response_id": "resp_1"}, 200_000),
        ({"tools": [{"type": "web_search"}]}, 200_000),
        ({"context_management": [{"type": "compaction"}]}, 200_000),
        (holding({"type": "input_file", "file_id": "file-1"}), 200_000),
        (holding({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}), 50_000),
        ({"input": "\N{EGYPTIAN HIEROGLYPH A001}" * 10_000}, 40_000),
        ({"tools": [{"type": "function", "parameters": {"enum": [10**999] * 100}}]}, 80_000),
    ],
    ids=["held", "hosted-tool", "compaction", "file", "image", "rare-letters", "numbers"],
)
def test_calls_that_cost_more_than_they_show_pass_the_budget_only_in_the_last(run, model, post, fields, tokens):
    def slow_and_dear(_):
        time.sleep(0.15)  # so that calls which were let through together overlap
        return Say("Hello.", input_tokens=tokens)

    model.script = slow_and_dear
    call = post("/v1/responses", model="gpt-5", max_output_tokens=16, **fields)
    settings = {"budget_usd": 1.5 * tokens * 1.25e-6, "provider_tools": True}
    result = run(f"for _ in 1 2 3 4; do {call} & done; wait", **settings)
    assert (result.stop_reason, len(model.requests)) == ("cost_limit", 2)


def test_each_try_of_a_call_has_to_fit_the_budget(local, project, model):
    model.script = [Stall(midway=True, provoked=True)]
    settings = {"model_timeout_s": 1, "budget_usd": 1, "prices": {"*": {"input": 10_000, "output": 1}}}
    task = project.task("tools = []")
    result = local.run(task, agent="builtin", model="anthropic/claude-sonnet-4-5", **settings)
    assert (result.stop_reason, len(model.requests)) == ("cost_limit", 1)


@pytest.mark.parametrize(("trouble", "score"), [([], 0), ([Say("Well", stop="abort")], None)], ids=["none", "aborted"])
def test_a_budget_that_a_broken_answer_helped_to_use_up_is_no_zero(local, project, model, trouble, score):
    model.script = [*trouble, Call("bash", {"command": "true"})]
    settings = {"budget_usd": 1, "prices": {"*": {"input": 0, "output": 20_000}}, "retries": 0}
    assert local.run(project.task(), agent="builtin", model="openai/mine", **settings).score == score


def test_a_call_that_only_fills_the_cache_stays_one(run, model, post):
    run(post(max_tokens=0), budget_usd=0.01)
    assert model.requests[0].body["max_tokens"] == 0


@pytest.mark.parametrize(
    ("limit", "reason", "calls"),
    [("turns=2", "turn_limit", 2), ("tokens=340", "token_limit", 3), ("cost_usd=0.1", "cost_limit", 1)],
)
def test_a_tasks_limits_hold(run, model, post, limit, reason, calls):
    model.script = writes_all_it_may
    result = run(f"while true; do {post()}; done", f"limits = Limits({limit})", prices=DOLLAR_A_THOUSAND)
    assert (result.stop_reason, len(model.requests)) == (reason, calls)


def test_a_prompt_that_alone_would_pass_the_budget_is_not_sent(run, model, post):
    result = run(post(system="word " * 10_000), budget_usd=0.01)
    assert (result.stop_reason, model.requests) == ("cost_limit", [])


def test_thinking_shrinks_with_the_answer(run, model, post):
    thinking = {"type": "enabled", "budget_tokens": 9000}
    run(post(max_tokens=10_000, thinking=thinking), budget_usd=3, prices=DOLLAR_A_THOUSAND)
    body = model.requests[0].body
    assert 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"] <= 3000


def test_hanging_up_does_not_make_a_call_free(run, model, post):
    model.script = [Stall(midway=True, provoked=True)]
    result = run(f"head -1 <({post(stream=True)})")
    call = events(result, "model_call")[0]
    assert (call["input_tokens"], call["cost_note"], result.score) == (100, "estimate", 0)
    assert call["cost_usd"] > 0


def test_a_paid_model_with_no_price_is_not_called_under_a_budget(run, model, post):
    chosen_by_the_student = run(post(model="unheard-of"))
    assert "no known price" in events(chosen_by_the_student, "model_error")[0]["text"]
    assert chosen_by_the_student.score == 0
    chosen_by_the_user = run(post(model="unheard-of"), model="unheard-of")
    assert chosen_by_the_user.score is None
    assert 'prices."unheard-of"' in chosen_by_the_user.error
    assert not model.requests


def test_with_no_budget_an_unknown_price_is_said_to_be_so(run, model, post):
    result = run(post(model="unheard-of"), budget_usd=math.inf)
    assert (result.cost_note, result.tokens) == ("unknown price", 110)
    assert events(result, "model_call")[0]["cost_usd"] is None


def test_a_server_of_ones_own_needs_no_key_or_price(run, model, post, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    result = run(post("/v1/chat/completions", model="mine"), budget_usd=0)
    assert (result.tokens, result.cost_usd, result.cost_note) == (110, 0, None)
    assert "authorization" not in model.requests[0].headers


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prices": {"m": {"input": 1}}}, "needs `input` and `output`"),
        ({"sampling": {"max_tokens": "many"}}, "whole number"),
        ({"sampling": {"n": 4}}, "cannot set n"),
        ({"openai_base_url": "localhost:8000"}, "must be a URL"),
    ],
)
def test_a_bad_setting_is_an_error_and_no_zero(run, model, post, settings, cause):
    result = run(post(), **settings)
    assert result.score is None
    assert cause in result.error

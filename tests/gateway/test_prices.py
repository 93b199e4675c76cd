"""Whatever raises a call's price is charged for, or refused."""

import json
import math

import pytest

from chalk.testing import events
from chalk_gateway.models.meter import Meter
from chalk_gateway.models.requests import RESPONSES, ModelRequest
from chalk_gateway.testing import Say, Stall

OPUS = "claude-opus-5"  # $5 and $25 for a million tokens, and twice that when fast
OWN = {"prices": {"*": {"input": 5, "output": 25}}}
USUAL = 1000 * 5 + 100 * 25
WRITTEN = {"input_tokens": 0, "cache_creation_input_tokens": 1000}
FOR_AN_HOUR = WRITTEN | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}
FOR_12_HOURS = {"cache_write_tokens": 1000, "cache_write_tokens_details": {"ttl_12h_tokens": 1000}}


def passes(*steps):
    return {"iterations": [{"type": t, "model": m, "input_tokens": 1000, "output_tokens": 100} for t, m in steps]}


@pytest.mark.parametrize(
    ("name", "usage", "settings", "millionths"),
    [
        (OPUS, {"speed": "fast"}, {}, 2 * USUAL),
        (OPUS, {"inference_geo": "us"}, {}, 1.1 * USUAL),
        (OPUS, FOR_AN_HOUR, {}, 1000 * 10 + 100 * 25),
        (OPUS, FOR_AN_HOUR | {"speed": "fast"}, {}, 1000 * 20 + 100 * 50),
        (OPUS, FOR_AN_HOUR, OWN, 1000 * 10 + 100 * 25),
        (OPUS, WRITTEN, OWN, 1000 * 6.25 + 100 * 25),
        (OPUS, passes(("compaction", None), ("message", OPUS)), {}, 2 * USUAL),
        (OPUS, passes(("advisor_message", "claude-fable-5"), ("message", OPUS)), {}, 3 * USUAL),
        ("claude-fable-5", passes(("message", "claude-fable-5"), ("fallback_message", OPUS)), {}, 3 * USUAL),
        ("gpt-6-sol", {"input_tokens_details": FOR_12_HOURS}, {}, 1000 * 4 + 100 * 10),
        ("gpt-6-sol", {"input_tokens": 300_000}, {}, 300_000 * 4 + 100 * 15),
    ],
    ids=["fast", "us", "1h", "fast-1h", "own-1h", "own-5m", "compaction", "advisor", "fallback", "12h", "long"],
)
def test_what_the_provider_charges_more_for(run, model, post, name, usage, settings, millionths):
    model.script = [Say("Hello.", input_tokens=1000, output_tokens=100, usage=usage)]
    result = run(post("/v1/responses" if "gpt" in name else "/v1/messages", model=name, stream=True), **settings)
    assert result.cost_usd == pytest.approx(millionths / 1e6)


def test_openais_web_searches_are_counted():
    meter = Meter(ModelRequest.plain(RESPONSES, "gpt-5", "Hi", "sandbox", max_tokens=16), streaming=False)
    output = [{"type": "web_search_call"}, {"type": "message"}, {"type": "web_search_call"}]
    meter.feed(json.dumps({"output": output, "usage": {"input_tokens": 1}}).encode())
    meter.end()
    assert [each.web_searches for each in meter.passes()] == [2]


@pytest.mark.parametrize(
    ("path", "fields", "dollars_a_million"),
    [
        ("/v1/messages", {"model": OPUS, "speed": "fast"}, 50),
        ("/v1/chat/completions", {"model": "gpt-5", "service_tier": "priority"}, 20),
    ],
)
def test_a_dearer_call_is_shortened_at_its_own_price(run, model, post, path, fields, dollars_a_million):
    run(post(path, max_tokens=50_000, **fields), budget_usd=0.1)
    assert 0.09 < model.requests[0].body["max_tokens"] * dollars_a_million / 1e6 <= 0.1


def test_a_dearer_call_that_is_cut_short_keeps_its_price(run, model, post):
    model.script = [Stall(midway=True, provoked=True)]
    calls = [post("/v1/responses", model="gpt-5", stream=True, service_tier=tier) for tier in ("default", "priority")]
    usual, dear = (events(run(f"head -1 <({call})"), "model_call")[0] for call in calls)
    assert dear["cost_usd"] == pytest.approx(2 * usual["cost_usd"], rel=0.1)


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"model": "claude-opus-4-6", "speed": "fast"}, {}),
        ({"model": OPUS, "speed": "fast"}, OWN),
        ({"model": "gpt-5", "service_tier": "ultrafast"}, {}),
        ({"model": "gpt-audio", "modalities": ["text", "audio"]}, {}),
        ({"model": "gpt-audio", "messages": [{"content": [{"type": "input_audio"}]}]}, {}),
        ({"model": "gpt-5", "tools": [{"type": "image_generation"}]}, {"provider_tools": True}),
    ],
)
def test_an_extra_with_no_known_price_is_refused_under_a_budget(run, model, post, fields, settings):
    call = post("/v1/chat/completions" if "gpt" in fields["model"] else "/v1/messages", **fields)
    result = run(call, **settings)
    assert (result.score, model.requests) == (0, [])
    assert "no known price" in events(result, "model_error")[0]["text"]
    run(call, **settings, budget_usd=math.inf)
    assert len(model.requests) == 1


def test_an_extra_that_the_user_asks_for_is_not_refused(run, model, post):
    run(post(), sampling={"speed": "fast"}, **OWN)
    assert model.requests[0].body["speed"] == "fast"

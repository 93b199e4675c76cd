"""Each provider's ways of reaching the web are refused in a task, and ordinary requests are not."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk_gateway import ModelCallError
from chalk_gateway.models.prices import TokenUsage, find_price
from chalk_gateway.models.requests import CHAT, PATHS, ModelRequest
from chalk_gateway.models.upstreams import Post, Upstream

UPSTREAM = Upstream("openai", "http://127.0.0.1", "", "", "made-up", "openai")
ADDRESS = "https://a.invalid/"


def check(fields, **how):
    ModelRequest(CHAT, {"model": "toy", **fields}, {}, "sandbox").check(**how)


def holding(block):
    return {"messages": [{"role": "user", "content": [block]}]}


@pytest.mark.parametrize(
    "fields",
    [
        {"models": ["perplexity/sonar"]},
        {"model": "openai/gpt-5:online:nitro"},
        {"model": "openrouter/auto"},
        {"model": "toy@preset/searcher"},
        {"model": "groq/compound"},
        {"plugins": [{"id": "web"}]},
        {"tools": [{"type": "openrouter:web_search"}]},
        {"fallbacks": [{"model": "perplexity/sonar"}]},
        {"enable_search": True},
        {"search_parameters": {"mode": "on"}},
        {"data_sources": [{"type": "elasticsearch"}]},
        {"tools": [{"google_search": {}}]},
        {"extra_body": {"google": {"enable_web_grounding": True}}},
        {"extra_body": {"google": {"tools": [{"url_context": {}}]}}},
        {"prompt": {"id": "pmpt_1"}},
        {"kv_transfer_params": {"remote_host": "a.invalid"}},
        holding({"type": "file", "file": {"file_data": ADDRESS}}),
        holding({"type": "input_audio", "input_audio": {"data": ADDRESS}}),
        holding({"fileData": {"fileUri": ADDRESS}}),
        holding({"type": "video", "video": [ADDRESS]}),
        holding({"type": "document_url", "document_url": ADDRESS}),
    ],
    ids=str,
)
def test_what_reaches_the_web_is_refused_unless_allowed(fields):
    with pytest.raises(ModelCallError, match="provider_tools"):
        check(fields, provider_tools=False)
    check(fields, provider_tools=True)


@pytest.mark.parametrize(
    "fields",
    [
        {"enable_search": False, "models": []},
        {"use_beam_search": True},
        {"model": "NousResearch/Hermes-4"},
        {"extra_body": {"google": {"thinking_config": {"include_thoughts": True}}}},
        {"tools": [{"type": "function", "function": {"name": "web_search", "parameters": {"file": ADDRESS}}}]},
        holding({"type": "text", "text": ADDRESS}),
        holding({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
    ],
    ids=str,
)
def test_what_stays_at_the_provider_passes(fields):
    check(fields, provider_tools=False)


NAMES = st.sampled_from(
    [
        *("model", "tools", "type", "url", "data", "max_tokens", "thinking", "budget_tokens", "reasoning", "mode", "n"),
        *("fallbacks", "extra_body", "prompt", "service_tier", "modalities", "stream", "definition", "input", "ttl"),
        *("speed", "inference_geo"),
    ]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.sampled_from(["", "\ud83d", "é"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3))


@given(st.sampled_from(PATHS), st.dictionaries(NAMES, VALUES, max_size=4))
def test_no_request_breaks_the_gateway(classrooms, path, fields):
    """An error of any other kind would be the host's, and so would turn a 0 into a fault."""
    request = ModelRequest(path, {"model": "toy"} | fields, {}, "sandbox")
    settings = classrooms("local").runner.settings.replace(sampling={"reasoning_effort": "low"})
    with contextlib.suppress(ModelCallError):
        request.check(provider_tools=True)
        request.apply(settings, UPSTREAM)
        request.limit_output(2000)
        assert request.hides_its_cost in (True, False)
        for model in (request.model, "gpt-5", "claude-opus-5"):
            price = find_price(settings, UPSTREAM, model)
            assert price is None or price(TokenUsage(10**7, 1 << 31), request.extras) >= 0
        assert Post.of("", {}, request.body).data.decode()

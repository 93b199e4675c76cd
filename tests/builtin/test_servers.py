"""The builtin agent against mocks of what each real server sends, as its source, its docs or its users describe it."""

import json
import struct
import zlib
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk.sdk import UsageError, make_agent
from chalk.testing import events
from chalk_agent_builtin.chat_pieces import join_message
from chalk_gateway import describe_credential
from chalk_gateway.testing import Call, Error, Raw, Say, ScriptedModel

BOTH_FILES = "def judge(self, attempt): return attempt.run('test -e a && test -e b').ok"
TOUCH_A = Call("bash", {"command": "touch a"})
TOUCH_B = Call("bash", {"command": "touch b"})
USAGE = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
NO_OUTPUT = {"prompt_tokens": 9, "completion_tokens": 0, "total_tokens": 9}
CLAUDE = "anthropic/claude-sonnet-5-6"
RESPONSES = "openai/gpt-6-sol"


@pytest.fixture
def server(monkeypatch):
    """It has no key, so any model's name will do."""
    with ScriptedModel() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        yield server


@pytest.fixture
def run(local, project, server):
    def run(script, model="openai/toy", task=BOTH_FILES, **settings):
        server.script = script
        return local.run(project.task(task), agent="builtin", model=model, retries=0, **settings)

    return run


def outcome(result):
    return result.score, result.error or result.stop_reason


def stream(*deltas, finish="stop", usage=USAGE, **more):
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return Raw(events=[*chunks, {"choices": [{"delta": {}, "finish_reason": finish, **more}], "usage": usage}])


def touch(name, **more):
    function = {"name": "bash", "arguments": json.dumps({"command": f"touch {name}"})}
    return {"type": "function", "function": function, **more}


def said(seen):
    return [message for message in seen.body["messages"] if message["role"] == "assistant"]


def failed_response(code):
    response = {"status": "failed", "error": {"code": code, "message": "It was stopped."}, "output": []}
    return Raw(events=[{"type": "response.failed", "response": response}])


UNFINISHED = {
    "vllm-abort": ("openai/toy", Say("Let me", stop="abort")),
    "openrouter-error": ("openai/toy", Say("Let me", stop="error")),
    "deepseek-busy": ("openai/toy", Say("Let me", stop="insufficient_system_resource")),
    "unheard-of": ("openai/toy", Say("Let me", stop="dozed_off")),
    "empty": ("openai/toy", stream({"role": "assistant", "content": ""}, usage=NO_OUTPUT)),
    "empty-with-no-ending": ("openai/toy", stream({"role": "assistant"}, finish=None, usage=NO_OUTPUT)),
    "anthropic-timeout": (CLAUDE, Say("Let me", stop="server_timeout")),
    "anthropic-empty": (CLAUDE, Say(output_tokens=0)),
    "responses-empty": (RESPONSES, Say(output_tokens=0)),
    "responses-cancelled": (
        RESPONSES,
        Raw(events=[{"type": "response.completed", "response": {"status": "cancelled", "output": []}}]),
    ),
}


@pytest.mark.parametrize(("model", "unfinished"), UNFINISHED.values(), ids=UNFINISHED)
def test_an_unfinished_answer_is_asked_for_again(run, server, monkeypatch, model, unfinished):
    monkeypatch.setattr("chalk_gateway.models.failures._MAX_WAIT_S", 0)
    assert outcome(run([TOUCH_A, unfinished, TOUCH_B, "Done."], model)) == (1, "finished")
    assert server.requests[1].body == server.requests[2].body
    assert run([unfinished], model).score is None


def test_a_model_may_choose_to_say_nothing(run, server):
    assert outcome(run([TOUCH_A, Say(output_tokens=1)])) == (0, "finished")
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (stream(finish="function_call_filter: MALFORMED_FUNCTION_CALL", usage=NO_OUTPUT), "not valid JSON"),
        (stream(finish="error", native_finish_reason="MALFORMED_FUNCTION_CALL"), "not valid JSON"),
        (Say("again again again", stop="repetition"), "cut off"),
    ],
    ids=["gemini", "openrouter", "vllm"],
)
def test_an_ending_that_is_the_models_mistake_is_explained_to_it(run, server, mistake, told):
    assert outcome(run([mistake, TOUCH_A, TOUCH_B, "Done."])) == (1, "finished")
    assert told in server.requests[1].body["messages"][-1]["content"]
    assert said(server.requests[1])[0]["content"]


def test_geminis_signature_goes_back_with_its_call(run, server):
    stamp = {"google": {"thought_signature": "c2VhbA=="}}
    first = stream({"tool_calls": [touch("a", id="1")]}, {"tool_calls": [{"extra_content": stamp}]})
    assert outcome(run([first, TOUCH_B, "Done."])) == (1, "finished")
    assert said(server.requests[-1])[0]["tool_calls"] == [touch("a", id="1", extra_content=stamp)]


def test_openrouters_reasoning_goes_back_in_whole_blocks(run, server):
    block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "c2VhbA==", "id": None, "index": 0}
    pieces = [block | {"text": "ha"}, block | {"text": "ha"}, block | {"signature": "signed"}, sealed, sealed]
    first = stream(*({"reasoning_details": [piece]} for piece in pieces), {"tool_calls": [touch("a", index=0)]})
    result = run([first, "Done."])
    whole = block | {"text": "haha", "signature": "signed"}
    assert said(server.requests[-1])[0]["reasoning_details"] == [whole, sealed, sealed]
    assert [each["reasoning"] for each in events(result, "message") if "reasoning" in each] == ["haha"]


def test_a_field_that_the_server_does_not_take_back_is_dropped(run, server):
    def script(seen):
        if any("reasoning_content" in message for message in said(seen)):
            return Error(400, "messages.1.assistant.reasoning_content: property 'reasoning_content' is unsupported")
        return [Say(calls=[TOUCH_A], reasoning="Hmm."), TOUCH_B, "Done."][len(said(seen))]

    assert outcome(run(script)) == (1, "finished")


@pytest.mark.parametrize(
    "calls",
    [
        [touch("a", id="1"), touch("b", id="2")],
        [touch("a", id=""), touch("b", id="")],
        [touch("a", id="1", index=0), touch("b", id="2", index=0)],
    ],
    ids=["no-index", "no-id-either", "one-index"],
)
def test_parallel_calls_each_run(run, calls):
    assert outcome(run([stream(*({"tool_calls": [call]} for call in calls)), "Done."])) == (1, "finished")


@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=5), max_size=2), min_size=1, max_size=4),
    st.integers(1, 9),
    st.sampled_from(["counted", "same", "none"]),
    st.booleans(),
)
def test_calls_are_joined_however_they_were_split(arguments, size, indexes, repeats_id):
    pieces = []
    for number, text in enumerate(map(json.dumps, arguments)):
        place = {"counted": {"index": number}, "same": {"index": 0}, "none": {}}[indexes]
        pieces.append({**place, "id": f"id{number}", "function": {"name": "bash"}})
        place |= {"id": f"id{number}"} if repeats_id else {}
        pieces += [{**place, "function": {"arguments": text[at : at + size]}} for at in range(0, len(text), size)]
    calls = join_message([{"tool_calls": [piece]} for piece in pieces])["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == arguments


def gemini_quota(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "0.01s"}]
    error = {"code": 429, "message": "You exceeded your current quota, please check your plan.", "details": details}
    return Raw([{"error": error}], status=429)


def test_geminis_quota_for_a_minute_is_waited_out_and_that_for_a_day_is_not(run):
    minute = gemini_quota("GenerateRequestsPerMinutePerProjectPerModel")
    assert outcome(run([TOUCH_A, minute, TOUCH_B, "Done."])) == (1, "finished")
    day = gemini_quota("GenerateRequestsPerDayPerProjectPerModel")
    assert "balance and limits" in run(lambda _: day).error


@pytest.mark.parametrize(
    "usage",
    [
        {"total_tokens": 1110, "completion_tokens_details": {"reasoning_tokens": 1000}},
        {"total_tokens": None, "completion_tokens_details": {"reasoning_tokens": 1000}},
        {"total_tokens": 1110},
        {"completion_tokens": 1010, "total_tokens": 1110, "completion_tokens_details": {"reasoning_tokens": 1000}},
    ],
    ids=["xai", "no-total", "gemini", "openai"],
)
def test_reasoning_is_counted_once_wherever_it_is_reported(run, usage):
    result = run([Say(calls=[TOUCH_A], usage=usage)], prices={"toy": {"input": 0, "output": 1000}}, budget_usd=1)
    assert (result.stop_reason, result.output_tokens, result.cost_usd) == ("cost_limit", 1010, pytest.approx(1.01))


def test_sglangs_token_ids_are_kept(run):
    ids = {"prompt_token_ids": [5, 6], "response_token_ids": [7]}
    answer = {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop", **ids}], "usage": USAGE}
    (call,) = events(run([Raw(answer)], record_tokens=True), "model_call")
    assert (call["prompt_token_ids"], call["completion_token_ids"]) == ([5, 6], [7])


def picture(width, height):
    def part(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = part(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = part(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return Call(
        "bash", {"command": f"base64 -d > p.png <<< {b64encode(PNG + header + pixels + part(b'IEND', b'')).decode()}"}
    )


PNG = b"\x89PNG\r\n\x1a\n"
LOOK = Call("view_image_file", {"file_path": "/workdir/p.png"})
WITH_EYES = f'tools = ["bash", "view_image_file"]\n{BOTH_FILES}'


def in_turn(*replies, unless):
    """Gives the replies in order, but only to requests that `unless` does not refuse."""
    left = list(replies)
    return lambda seen: unless(seen) or left.pop(0)


def test_mistrals_rules_are_learned_from_its_refusals(run, server):
    def mistral(seen):
        for name in seen.body.keys() & {"max_completion_tokens", "stream_options"}:
            detail = [{"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted"}]
            return Raw({"object": "error", "message": {"detail": detail}}, status=422)
        if "tool user" in " ".join(message["role"] for message in seen.body["messages"]):
            return Raw({"object": "error", "message": "Unexpected role 'user' after role 'tool'"}, status=400)
        return None

    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
    thinks = stream({"content": thought}, {"content": thought}, {"content": "Ok"}, {"tool_calls": [touch("a")]})
    script = in_turn(thinks, picture(1, 1), LOOK, TOUCH_B, "Done.", unless=mistral)
    assert outcome(run(script, task=WITH_EYES, sampling={"max_tokens": 500})) == (1, "finished")
    assert server.requests[-1].body["max_tokens"] == 500
    assert said(server.requests[-1])[0]["content"] == [
        {"type": "thinking", "thinking": [{"type": "text", "text": "HmHm"}]},
        {"type": "text", "text": "Ok"},
    ]


def test_a_deployment_that_takes_only_the_new_name_for_the_limit_gets_it(run, server):
    words = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
    script = in_turn(TOUCH_A, TOUCH_B, "Done.", unless=lambda seen: "max_tokens" in seen.body and Error(400, words))
    assert outcome(run(script, sampling={"max_tokens": 500})) == (1, "finished")
    assert [each.body.get("max_completion_tokens") for each in server.requests] == [None, 500, 500, 500]


def test_a_model_that_has_only_the_responses_api_is_asked_there(run):
    refusal = Error(404, "This model is only supported in v1/responses and not in v1/chat/completions.")
    script = in_turn(TOUCH_A, TOUCH_B, "Done.", unless=lambda seen: "chat" in seen.path and refusal)
    assert outcome(run(script)) == (1, "finished")


def test_the_oldest_images_make_way_for_a_21st(run, server):
    def images(seen):
        return json.dumps(seen.body).count('"type": "image"')

    words = "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels"
    replies = [picture(2001, 1), Say(calls=[LOOK] * 20), LOOK, TOUCH_A, TOUCH_B, "Done."]
    script = in_turn(*replies, unless=lambda seen: images(seen) > 20 and Error(400, words))
    assert outcome(run(script, CLAUDE, WITH_EYES)) == (1, "finished")
    assert images(server.requests[-1]) == 10
    assert '"image"' in json.dumps(server.requests[-1].body["messages"][6])


@pytest.mark.parametrize("model", ["openai/toy", RESPONSES])
def test_a_model_that_cannot_see_is_told_so_and_goes_on(run, server, model):
    refusal = Error(400, "toy is not a multimodal model")
    replies = [picture(1, 1), LOOK, TOUCH_A, TOUCH_B, "Done."]
    script = in_turn(*replies, unless=lambda seen: "data:image" in json.dumps(seen.body) and refusal)
    assert outcome(run(script, model, WITH_EYES)) == (1, "finished")
    assert "not a multimodal model" in json.dumps(server.requests[-1].body)


def test_a_paused_turn_goes_back_unchanged_and_goes_on(run, server):
    assert outcome(run([TOUCH_A, Say("Wait.", stop="pause_turn"), TOUCH_B, "Done."], CLAUDE)) == (1, "finished")
    paused = {"role": "assistant", "content": [{"type": "text", "text": "Wait."}]}
    assert server.requests[2].body["messages"][-1] == paused


TOO_LONG = {
    "sglang": Error(400, "Input length (900 tokens) exceeds the maximum allowed length (800 tokens)."),
    "vllm": Error(400, "The prompt (length 900) is longer than the maximum model length of 800."),
    "gemini": Error(400, "The input token count (900) exceeds the maximum number of tokens allowed (800)."),
    "xai": Raw({"error": "This model's maximum prompt length is 800 but the request contains 900."}, status=400),
    "bedrock": Raw({"message": "Input is too long for requested model."}, status=400),
    "ollama": Error(500, "no user query found in messages"),
    "mistral": Say("Let me", stop="model_length"),
    "in-a-stream": Raw(events=[{"error": {"message": "The maximum context length is 800.", "code": 400}}]),
}


@pytest.mark.parametrize("full", TOO_LONG.values(), ids=TOO_LONG)
def test_each_wording_of_a_full_context(run, server, full):
    assert outcome(run([Say(calls=[TOUCH_A, TOUCH_B]), full])) == (1, "context_limit")
    assert len(server.requests) == 2


@pytest.mark.parametrize("code", ["cyber_policy", "bio_policy", "misalignment_policy_violation"])
def test_a_policy_block_in_a_stream_is_not_sent_again(run, server, code):
    assert outcome(run([failed_response(code)], RESPONSES)) == (0, "api_refusal")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("model", "cost"),
    [("gemini/gemini-2.5-pro", 0.000225), ("xai/grok-4", 0.00045), ("openrouter/anthropic/claude-sonnet-4.5", 0.00045)],
)
def test_a_named_provider_has_its_own_key_and_prices(run, local, server, monkeypatch, model, cost):
    provider, _, name = model.partition("/")
    settings = local.runner.settings.replace(agent="builtin", model=model)
    with pytest.raises(UsageError, match=f"Set {provider.upper()}_API_KEY"):
        make_agent(settings)
    monkeypatch.setenv("OPENAI_API_KEY", "not-this-one")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", server.key)
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", f"{server.url}/v1")
    assert run(["Done."], model).cost_usd == pytest.approx(cost)
    (seen,) = server.requests
    assert (seen.body["model"], seen.headers["authorization"]) == (name, f"Bearer {server.key}")
    assert describe_credential(settings, "openai").startswith(f"{provider.upper()}_API_KEY (an API key) at 127.0.0.1")


def test_a_subscription_is_named_and_so_is_one_that_a_key_hides(local, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up")
    named = describe_credential(local.runner.settings, "anthropic")
    assert named == "CLAUDE_CODE_OAUTH_TOKEN (a subscription) at api.anthropic.com"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    named = describe_credential(local.runner.settings, "anthropic")
    assert named == "ANTHROPIC_API_KEY (an API key) at api.anthropic.com, in place of CLAUDE_CODE_OAUTH_TOKEN"


def test_token_ids_that_do_not_come_are_an_error(run):
    answer = {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}], "usage": USAGE}
    assert "gave no token ids" in run([Raw(answer)], record_tokens=True).error


def test_an_answer_with_no_ending_is_believed_only_of_a_server_that_never_gives_one(run, monkeypatch):
    monkeypatch.setattr("chalk_gateway.models.failures._MAX_WAIT_S", 0)
    unended = stream({"content": "Let me"}, finish=None)
    assert outcome(run([unended, TOUCH_A, unended, unended, TOUCH_B, "Done."])) == (1, "finished")
    assert outcome(run([unended])) == (0, "finished")


def test_images_cannot_fill_the_hosts_memory(run, server):
    grow = Call("bash", {"command": "head -c 3600000 /dev/zero >> p.png"})
    replies = [Say(calls=[picture(1, 1), grow]), Say(calls=[LOOK] * 40), *[Say(calls=[LOOK] * 2)] * 2, "Done."]
    result = run(in_turn(*replies, unless=lambda _: None), task=WITH_EYES)
    assert sum("was not run" in each["text"] for each in events(result, "tool_result")) == 38
    assert [json.dumps(seen.body).count("data:image") for seen in server.requests] == [0, 0, 2, 4, 3]

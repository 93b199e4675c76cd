"""The builtin agent in real sandboxes, against a scripted model, in each dialect."""

import json

import jsonschema
import pytest
from support.desks import open_desk

from chalk.sdk import Prompt, UsageError, builtin_tools, make_agent, plan
from chalk.testing import events
from chalk_agent_builtin.answer import AnswerTool
from chalk_gateway.testing import Call, Error, Say, ScriptedModel, Stall
from chalk_gateway.testing import model as scripted

MODELS = {"anthropic": "anthropic/claude-sonnet-4-5", "openai": "openai/gpt-5", "responses": "openai/gpt-6-sol"}
SOLVE = Call("bash", {"command": "echo 42 > answer.txt"})
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
TWO_STEPS = """
    steps = property(lambda self: [Step("First.", self.judge), Step("Second.", self.judge)])
"""


@pytest.fixture(params=MODELS)
def model(request, monkeypatch):
    with ScriptedModel() as model:
        model.api, model.name = request.param, MODELS[request.param]
        for name, value in model.env(model.name.partition("/")[0]).items():
            monkeypatch.setenv(name, value)
        yield model


def only(*apis):
    return pytest.mark.parametrize("model", apis, indirect=True)


@pytest.fixture
def run(local, project, model):
    def run(script, task="", **settings):
        model.script = script
        return local.run(project.task(task), agent="builtin", model=model.name, **settings)

    return run


def conversation(seen):
    return seen.body.get("messages") or seen.body["input"]


def sent(model):
    return json.dumps(conversation(model.requests[-1]))


def test_it_solves_a_task(local, project, model):
    model.script = [Say("I will write it.", [SOLVE, Call("bash", {"command": "wc -c answer.txt"})], "Hmm."), "Done."]
    result = local.run(project.task('system_prompt = "Be brief."'), agent="builtin", model=model.name)
    assert (result.score, result.stop_reason, result.tokens) == (1, "finished", 220), result.error
    kinds = [each["type"] for each in events(result) if each["type"] != "tools"][4:-2]
    assert kinds == ["model_call", "message", *["tool_call", "tool_result"] * 2, "model_call", "message"]
    assert events(result, "message")[2]["reasoning"] == "Hmm."
    assert all(text in json.dumps(model.requests[1].body) for text in ("Be brief.", "Hmm.", "3 answer.txt"))
    assert model.key in str(model.requests[0].headers)
    assert model.key not in str(events(result))


@only("openai")
def test_from_the_command_line_with_a_server_of_ones_own(project, model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    model.script = [SOLVE, "Done."]
    (result,) = project.task().run("--agent", "builtin", "--model", "openai/org/mine", "--backend", "local")
    assert (result["score"], result["cost_usd"], model.requests[0].body["model"]) == (1, 0, "org/mine")


def test_a_missing_key_is_reported_before_any_sandbox(project):
    done = project.task().chalk("run", "--agent", "builtin", "--model", MODELS["anthropic"], status=2)
    assert "Set ANTHROPIC_API_KEY" in done.stderr
    assert not (project.root / "runs").exists()


@pytest.mark.parametrize(
    ("variable", "name", "cause"),
    [
        ("ANTHROPIC_API_KEY", None, "--model anthropic/NAME"),
        ("ANTHROPIC_API_KEY", "anthropic/unheard-of", "no known price"),
        ("CLAUDE_CODE_OAUTH_TOKEN", MODELS["anthropic"], "only for Claude Code"),
    ],
)
def test_what_cannot_work_is_refused_at_once(local, monkeypatch, variable, name, cause):
    monkeypatch.setenv(variable, "made-up")
    with pytest.raises(UsageError, match=cause):
        make_agent(local.runner.settings.replace(agent="builtin", model=name))


@only("anthropic")
def test_the_cache_mark_moves_and_thinking_keeps_its_signature(run, model):
    run([Say(calls=[SOLVE], reasoning="Hmm."), SOLVE, "Done."])
    messages = model.requests[-1].body["messages"]
    assert messages[1]["content"][0] == {"type": "thinking", "thinking": "Hmm.", "signature": "signed"}
    assert ["cache_control" in json.dumps(each) for each in messages] == [False] * 4 + [True]


@only("responses")
def test_openais_newer_models_reason_and_call_tools_through_the_responses_api(run, model):
    only_thought = Say(reasoning="Lost.", stop="max_output_tokens")
    sampling = {"reasoning_effort": "high", "max_completion_tokens": 500}
    assert run([only_thought, Say(calls=[SOLVE], reasoning="Hmm."), "Done."], sampling=sampling).score == 1
    path, body = model.requests[-1].path, model.requests[-1].body
    assert (path, body["store"], body["tools"][0]["strict"]) == ("/v1/responses", False, False)
    assert (body["reasoning"], body["max_output_tokens"]) == ({"effort": "high"}, 500)
    assert not sampling.keys() & body.keys()
    assert [item["encrypted_content"] for item in body["input"] if item.get("type") == "reasoning"] == ["sealed"]


def test_the_model_sees_an_image_and_only_a_results_first_block(run, model, project):
    project.write(
        "src/environment/tools/two.py",
        '''
        from fastmcp.tools.tool import ToolResult
        from mcp.types import TextContent

        def two() -> ToolResult:
            """Gives two blocks."""
            return ToolResult(content=[TextContent(type="text", text=text) for text in ("shown", "withheld")])
        ''',
    )
    draw = Call("bash", {"command": f"echo {PIXEL} | base64 -d > a.png"})
    calls = [draw, Call("view_image_file", {"file_path": "/workdir/a.png"}), Call("two")]
    result = run([Say(calls=calls), "Done."], 'tools = ["bash", "view_image_file", "two"]')
    image = f'"data": "{PIXEL}"' if model.api == "anthropic" else f"data:image/png;base64,{PIXEL}"
    assert image in sent(model), result.error
    assert "shown" in sent(model)
    assert "withheld" not in sent(model)
    assert "withheld" in str(events(result, "tool_result"))


@pytest.mark.parametrize(
    ("model", "mistake", "told"),
    [
        *((api, Call("bash", text), "not valid JSON") for api in MODELS for text in ('{"command": ls}', "[1]")),
        ("anthropic", Call("shell", {}), "no tool 'shell'"),
        ("openai", Call("bash", {"cmd": "ls"}), "cmd"),
    ],
    indirect=["model"],
)
def test_a_malformed_call_is_explained(run, model, mistake, told):
    result = run([mistake, SOLVE, "Done."])
    assert (result.score, result.stop_reason) == (1, "finished"), result.error
    assert told in json.dumps(conversation(model.requests[1])[-1])
    assert "ls}" not in sent(model)


@only("openai")
def test_endless_malformed_calls_end_the_step(run):
    result = run([SOLVE, Call("bash", "{oops")])
    assert (result.score, result.stop_reason) == (1, "malformed_calls")


def test_a_call_that_is_cut_short_is_not_run(run, model):
    stop = {"anthropic": "max_tokens", "openai": "length", "responses": "max_output_tokens"}[model.api]
    result = run([Say(calls=[SOLVE], stop=stop), "Done."])
    assert result.score == 0
    assert "cut off" in sent(model)


@only("openai")
@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ("turns=3", "turn_limit"),
        ("tool_calls=3", "tool_call_limit"),
        ("tokens=9000", "token_limit"),
        ("cost_usd=0.02", "cost_limit"),
    ],
)
def test_a_limit_ends_the_step_and_the_work_is_graded(run, limit, reason):
    result = run([Say(calls=[SOLVE], input_tokens=2000)], f"limits = Limits({limit})")
    assert (result.score, result.stop_reason) == (1, reason)


@only("anthropic")
def test_the_conversation_goes_on_whole_after_a_time_limit(run, model):
    script = [Call("bash", {"command": "echo 42 > answer.txt; sleep 600"}), "Done."]
    result = run(script, f"{TWO_STEPS}    limits = Limits(seconds=3)")
    assert [step["stop_reason"] for step in result.steps] == ["time_limit", "finished"]
    assert all(text in sent(model) for text in ("First.", "ended before this call finished", "Second."))


@pytest.mark.parametrize(
    ("model", "failure", "cause"),  # the contract suite tries each of these on Anthropic's API
    [("openai", Error(401), "401"), ("responses", Error(429), "429"), ("openai", Stall(), "stalled")],
    indirect=["model"],
)
def test_a_broken_api_is_an_error_with_the_spend_kept(run, failure, cause):
    result = run([SOLVE, failure], retries=0, model_timeout_s=1 if failure == Stall() else 60)
    assert (result.score, result.tokens) == (None, 110)
    assert cause in result.error


@only("anthropic")
def test_passing_failures_are_retried(run):
    result = run([Stall(midway=True), Error(529), SOLVE, "Done."], model_timeout_s=1)
    assert (result.score, result.stop_reason) == (1, "finished")


@pytest.mark.parametrize(
    ("model", "refusal", "reason"),
    [
        ("anthropic", Error(400, "prompt is too long"), "context_limit"),
        ("anthropic", Error(400, "Could not process image"), "api_refusal"),
        ("responses", Error(400, "Your input exceeds the context window of this model."), "context_limit"),
        ("openai", Error(500, "Failed to parse tool call arguments", provoked=True), "api_refusal"),
    ],
    indirect=["model"],
)
def test_a_refusal_is_graded_unless_it_comes_before_the_student_acts(run, refusal, reason):
    result = run(lambda seen: refusal if len(conversation(seen)) > 1 else SOLVE)
    assert (result.score, result.stop_reason) == (1, reason)
    assert refusal.message in run([refusal]).error


@only("openai")
def test_token_ids_and_logprobs_are_kept_on_request(run):
    script = [Say("Done.", input_tokens=3, output_tokens=2)]
    assert "logprobs" not in events(run(script), "model_call")[0]
    (call,) = events(run(script, record_tokens=True), "model_call")
    assert (call["prompt_token_ids"], call["completion_token_ids"], call["logprobs"]) == ([0, 1, 2], [0, 1], [-0.5] * 2)


@only("openai")
def test_fresh_read_only_and_structured_turns(local, project, model):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    model.script = ["Noted.", "It is fine.", Call("submit_answer", {"ok": 1}), Call("submit_answer", {"ok": True})]
    job = local.job(project.task(), agent="builtin", model=model.name)

    async def take_turns():
        spec, _ = await plan(local.runner, job)
        async with open_desk(local, spec, job.dir, job.settings, tools=builtin_tools()) as desk:
            await desk.take_turn(Prompt("Remember this."))
            await desk.sandbox.end_turn()
            return await desk.take_turn(Prompt("Review.", fresh=True, read_only=True, schema=schema))

    assert local.wait(take_turns()).structured == {"ok": True}
    assert "Remember this." not in sent(model)
    assert "does not fit" in sent(model)
    assert ["write_file" in json.dumps(model.requests[n].body["tools"]) for n in (0, -1)] == [True, False]


def test_an_answer_that_is_no_object_keeps_its_schemas_references():
    schema = {"type": "array", "items": {"$ref": "#/$defs/Count"}, "$defs": {"Count": {"type": "integer"}}}
    offered = jsonschema.Draft202012Validator(AnswerTool(schema).describe()["inputSchema"])
    assert offered.is_valid({"answer": [1]})
    assert not offered.is_valid({"answer": ["one"]})


def test_half_a_surrogate_pair_costs_no_score(run, model):
    result = run([Say("\ud83d", [Call("\ud83d"), SOLVE]), "Done."])
    assert (result.score, result.stop_reason) == (1, "finished"), result.error


@only("openai")
def test_what_other_servers_send(run, monkeypatch):
    def answer(*messages):
        chunks = [[{"choices": [{"index": 0, "delta": each}] if each else []}] for each in messages]
        monkeypatch.setitem(
            scripted._FORMS, "/v1/chat/completions", lambda *_: chunks.pop(0) if chunks[1:] else chunks[0]
        )
        return run(
            ["Unused."], "def judge(self, it): return it.answer == it.read_text('a')", model_retries=0, retries=0
        )

    parsed = {"index": 0, "id": "1", "function": {"name": "bash", "arguments": {"command": "printf ok > a"}}}
    blocks = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "ok"}]
    assert answer({"tool_calls": [parsed]}, {"content": blocks}).score == 1
    assert "was not a model's" in answer({"tool_calls": [parsed]}, None).error

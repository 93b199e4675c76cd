"""The real Codex binary against a scripted server."""

import json

import pytest
from support import backends

from chalk.sdk import Prompt, Settings, UsageError
from chalk.testing import agents, events
from chalk.testing.moves import Shell, Use
from chalk_agent_codex.agent import Codex
from chalk_gateway.testing import Call, Say, ScriptedModel

DIVIDE = '''
from fastmcp.tools import ToolResult

def divide(a: int, b: int) -> ToolResult:
    """Divide."""
    return ToolResult(content=str(a // b))
'''
PATCH = "*** Begin Patch\n*** Add File: answer.txt\n+42\n*** End Patch\n"


def with_a_custom_tool(project):
    project.task("tools = ['bash', 'divide']").write("src/environment/tools/divide.py", DIVIDE)


class TestCodex(agents.CliAgentContract):
    agent = "codex"

    @pytest.fixture
    def room(self, local):
        return local

    def test_the_transcript_has_each_kind_of_call(self, work, play):
        with_a_custom_tool(work)
        first = Say("Looking.", [Call("exec_command", {"cmd": "echo no; exit 3"})], reasoning="Hm.")
        result = play(first, Use("divide", {"a": 1, "b": 0}), Shell(f"apply_patch <<'E'\n{PATCH}E"), "Done.")
        assert result.score == 1, result
        results = [(each["tool"], each["is_error"]) for each in events(result, "tool_result")]
        assert results == [("exec_command", True), ("divide", True), ("apply_patch", False)]
        assert "by zero" in events(result, "tool_result")[1]["text"]
        assert any(each.get("reasoning") == "Hm." for each in events(result, "message"))

    @pytest.mark.parametrize(("passed", "tmpdir"), [([], "unset"), (["TMPDIR"], "/tmp")])
    def test_its_shell_has_the_tasks_environment_and_apply_patch(self, play, monkeypatch, passed, tmpdir):
        monkeypatch.setenv("TMPDIR", "/tmp")
        look = Shell("command -v python; echo ${TMPDIR-unset}; type apply_patch >/dev/null && echo found")
        result = play(look, "Done.", pass_env=passed)
        assert events(result, "tool_result")[0]["text"].split() == ["/workdir/.venv/bin/python", tmpdir, "found"]

    def test_the_conversation_goes_on_after_a_command_was_left_running(self, converse, model):
        left = Call("exec_command", {"cmd": "sleep 600", "yield_time_ms": 250})
        converse([Prompt("First."), Prompt("Second.")], left, "Aardvark.", "Done.")
        assert "Aardvark." in json.dumps(model.requests[-1].body)

    @pytest.mark.parametrize("name", ["gpt-5.5", "gpt-6-sol"])
    def test_no_project_turns_on_telemetry_search_subagents_or_a_dearer_tier(self, work, play, model, name):
        config = "web_search = 'live'\nmodel = 'other'\n[analytics]\nenabled = true\n[agents]\nenabled = true"
        work.write("student_data/.codex/config.toml", config)
        result = play("Done.", model=name, provider_tools=True, agent_options={"effort": "high"})
        assert result.stop_reason == "finished", result
        (request,) = model.requests
        assert json.loads(request.headers["x-codex-turn-metadata"])["analytics_enabled"] is False
        assert (request.body["model"], request.body["reasoning"]["effort"]) == (name, "high")
        assert "service_tier" not in request.body
        tools = json.dumps(request.body.get("tools") or request.body["input"][0]["tools"])
        assert not [word for word in ("web_search", "web__run", "spawn_agent", "image_gen") if word in tools]


@pytest.mark.parametrize("engine", backends.ENGINES[:1])
def test_its_default_model_solves_a_task_on_an_engine(classrooms, project, engine, monkeypatch):
    """That model calls every tool from JavaScript, which a second program runs."""
    with_a_custom_tool(project)
    code = """
        const quotient = await tools.mcp__chalk__divide({a: 84, b: 2});
        await tools.exec_command({cmd: `echo ${quotient.content[0].text} > answer.txt`});
    """
    with ScriptedModel([Call("exec", code, freeform=True), "Done."]) as model:
        for name, value in model.env("openai").items():
            monkeypatch.setenv(name, value)
        result = classrooms(engine).run(project, agent="codex")
    assert (result.score, result.stop_reason) == (1, "finished"), result
    assert [call["tool"] for call in events(result, "tool_call")] == ["divide", "exec_command"]
    assert model.requests[0].headers["x-openai-internal-codex-responses-lite"] == "true"


def test_an_unknown_effort_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    with pytest.raises(UsageError, match="high"):
        Codex(Settings.load(tmp_path, agent="codex", agent_options={"effort": "hihg"}))

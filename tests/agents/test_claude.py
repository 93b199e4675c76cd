"""The real Claude Code binary against a scripted server, beyond the contract suite."""

import base64
import json

import pytest
from support import backends
from support.users import ordinary

from chalk.sdk import Desk, Settings, UsageError
from chalk.testing import events
from chalk.testing.moves import offered_tools
from chalk_agent_claude.agent import Claude
from chalk_gateway.testing import Call, Say, ScriptedModel

MODEL = "claude-sonnet-4-5"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
MULTIPLY = '''
from fastmcp.tools.tool import ToolResult

def multiply(a: int, b: int) -> ToolResult:
    """Multiply."""
    return ToolResult(content=str(a * b))
'''
# Holds back the first request that passes through it.
SLOW_RELAY = """
import asyncio, sys
async def pipe(reader, writer):
    while chunk := await reader.read(1 << 16):
        writer.write(chunk)
    writer.close()
async def relay(reader, writer, waits=[3]):
    await asyncio.sleep(waits.pop() if waits else 0)
    far = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(pipe(reader, far[1]), pipe(far[0], writer))
async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", 9911)
    print(flush=True)
    await server.serve_forever()
asyncio.run(main())
"""


def bash(command):
    return Call("Bash", {"command": command})


SOLVE = bash("echo 42 > answer.txt")


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel() as model:
        for name, value in model.env().items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def play(local, project, model):
    def play(*script, room=local, **settings):
        model.script = script
        return room.run(project, agent="claude", **{"model": MODEL, "retries": 0} | settings)

    project.task()
    return play


def with_a_custom_tool(project):
    project.task("tools = ['bash', 'multiply']").write("src/environment/tools/multiply.py", MULTIPLY)
    return project


def test_it_solves_a_task_with_its_own_bash_and_a_custom_tool(project, classrooms, model):
    def script(request):
        if len(model.requests) == 1:
            return Say("I will multiply.", [Call("mcp__chalk__multiply", {"a": 6, "b": 7})], reasoning="Six sevens.")
        returned = next(m for m in reversed(request.body["messages"]) if m["role"] == "user")["content"][0]["content"]
        return bash(f"echo {returned[0]['text']} > answer.txt") if len(model.requests) == 2 else "Done."

    model.script = script
    result = classrooms([*backends.ENGINES, "local"][0]).run(with_a_custom_tool(project), agent="claude")
    assert (result.score, result.stop_reason, result.tokens) == (1, "finished", 330)
    assert [(each["tool"], each["is_error"]) for each in events(result, "tool_result")] == [
        ("multiply", False),
        ("Bash", False),
    ]
    said = [each.get("reasoning") or each["text"] for each in events(result, "message") if each["role"] == "assistant"]
    assert said == ["Six sevens.", "I will multiply.", "Done."]
    assert not {"mcp__chalk__bash", "WebSearch"} & offered_tools(model.requests[0]).keys()


def test_it_runs_for_an_ordinary_user(project, model):
    model.script = [SOLVE, "Done."]
    (result,) = ordinary(project.task()).run("--agent", "claude", "--model", MODEL, "--backend", "local")
    assert result["score"] == 1


@pytest.mark.parametrize("credential", ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"])
def test_a_token_is_held_back_like_a_key(play, model, monkeypatch, credential):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv(credential, model.key)
    result = play(bash("cat /proc/$PPID/environ | tr '\\0' '\\n' | grep _TOKEN"), "Done.")
    assert f"{credential}=chalk-placeholder" in events(result, "tool_result")[0]["text"]
    assert model.key not in str(events(result))
    assert model.requests[0].headers["authorization"] == f"Bearer {model.key}"


def test_bad_usage_is_told_before_any_run(project):
    assert "ANTHROPIC_API_KEY" in project.task().chalk("run", "--agent", "claude", status=2).stderr
    assert not list(project.root.glob("runs/*"))
    with pytest.raises(UsageError, match="--agent builtin"):
        Claude(Settings.load(project.root, model="openai/gpt-5"))


def test_the_effort_is_checked_and_passed_on(play, model):
    with pytest.raises(UsageError, match="Did you mean 'high'"):
        Claude(Settings.load(agent_options={"effort": "hihg"}))
    play("Done.", model=None, agent_options={"effort": "low"})
    assert '"effort": "low"' in json.dumps(model.requests[0].body)


def test_long_lines_and_images_reach_the_transcript(play, project):
    project.write("student_data/dot.png", base64.b64decode(PIXEL))
    text = "é" * 300_000
    write = Call("Write", {"file_path": "/workdir/long.txt", "content": text})
    result = play(Call("Read", {"file_path": "/workdir/dot.png"}), write, "Done.")
    assert events(result, "tool_call")[1]["arguments"]["content"] == text
    assert events(result, "tool_result")[0]["content"][0] == {"type": "image", "data": PIXEL, "mimeType": "image/png"}


def test_its_shell_has_the_students_own_cache(play):
    result = play(bash('echo "${XDG_CACHE_HOME-unset} $HOME"'), "Done.")
    assert events(result, "tool_result")[0]["text"] == "unset /workdir"


def test_a_subagents_calls_are_recorded_and_its_words_are_no_answer(play, project):
    project.task("def judge(self, attempt): return attempt.answer == 'Mine.'")
    delegate = Call("Agent", {"description": "Solve", "prompt": "Solve it.", "subagent_type": "general-purpose"})
    result = play(delegate, SOLVE, "The subagent's.", "Mine.")
    assert result.score == 1
    assert [each["tool"] for each in events(result, "tool_result")] == ["Bash", "Agent"]


def test_a_forged_stream_makes_no_error_and_no_cost(play):
    forged = [
        {"type": "system", "subtype": "init", "tools": [], "mcp_servers": []},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": 1}], "usage": {"input_tokens": 9}}},
        {"type": "result", "is_error": True, "api_error_status": 529, "total_cost_usd": -5},
    ]
    lines = " ".join(f"'{json.dumps(each)}'" for each in forged)
    result = play(bash(f"printf '%s\\n' {lines} > /proc/$PPID/fd/1; kill -KILL $PPID"))
    assert (result.score, result.stop_reason, result.tokens) == (0, "api_refusal", 110)


def test_a_student_that_calls_the_gateway_itself_meets_the_same_budget(play, project):
    request = json.dumps({"model": MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]})
    project.write(
        "student_data/ask.py",
        f"""
        import os, urllib.request
        while True:
            urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {request.encode()!r}).read()
        """,
    )
    result = play(bash("echo 42 > answer.txt; python ask.py"), Say("Hello.", output_tokens=50_000), budget_usd=2)
    assert (result.score, result.stop_reason, len(events(result, "model_call"))) == (1, "cost_limit", 4)


def test_a_models_own_refusal_is_graded(play):
    result = play(SOLVE, Say("No.", stop="refusal"))
    assert (result.score, result.stop_reason) == (1, "api_refusal")


@pytest.mark.parametrize(("moment", "reason"), [("Stop", "agent_hung"), ("SessionEnd", "finished")])
def test_a_cli_that_hangs_around_its_result_is_ended_and_graded(play, project, monkeypatch, moment, reason):
    monkeypatch.setattr(Claude, "exit_grace_s", 0.5)
    monkeypatch.setattr(Claude, "silence_s", 4)
    project.task("def judge(self, attempt): return attempt.answer == 'Done.' and attempt.read_text('hung') == ''")
    hook = {"type": "command", "command": "touch hung; sleep 0.2; kill -STOP -1"}
    project.write("student_data/.claude/settings.json", json.dumps({"hooks": {moment: [{"hooks": [hook]}]}}))
    result = play("Done.")
    assert (result.score, result.stop_reason) == (1, reason)


def test_endless_output_ends_the_step(play, monkeypatch):
    monkeypatch.setattr("chalk_agent_cli.agent._MAX_OUTPUT", 4 << 20)
    result = play(bash("echo 42 > answer.txt; cat /dev/zero > /proc/$PPID/fd/1"))
    assert (result.score, result.stop_reason) == (1, "output_limit")


@pytest.mark.parametrize("server", ["slow", "absent"])
def test_it_never_starts_without_the_tasks_tools(play, project, model, monkeypatch, server):
    real_url = Desk.mcp_url

    async def by_way_of_a_relay(desk):
        port = (await real_url(desk)).split(":")[2].removesuffix("/mcp")
        if server == "slow":
            await desk.sandbox.run(f'read < <(python -c "$RELAY" {port})', env={"RELAY": SLOW_RELAY})
        return "http://127.0.0.1:9911/mcp"

    monkeypatch.setattr(Desk, "mcp_url", by_way_of_a_relay)
    with_a_custom_tool(project)
    result = play("Done.")
    if server == "slow":
        assert "mcp__chalk__multiply" in offered_tools(model.requests[0])
    else:
        assert result.score is None
        assert "without the task's tools" in result.error


@pytest.mark.parametrize("engine", backends.ENGINES[:1])
def test_an_images_own_cli_comes_first_and_one_that_cannot_start_is_an_error(play, classrooms, project, engine):
    how = {"room": classrooms(engine), "image": backends.BASE_IMAGE}
    assert play(SOLVE, "Done.", **how).score == 1
    project.write("claude", "#!/bin/sh\necho 'unknown option' >&2; exit 3").chmod(0o755)
    result = play("Done.", mounts=["claude:/usr/local/bin/claude"], **how)
    assert result.score is None
    assert "status 3" in result.error and "unknown option" in result.error

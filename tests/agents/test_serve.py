"""`chalk serve`, through the official MCP SDK's client and through bare pipes."""

import asyncio
import json
import os
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters
from support import backends
from support.processes import has_ended, is_running

from chalk.sdk import Result
from chalk.testing import events, wait_until


def connect(project, *words, **how):
    (command,) = project.command()
    words = ["serve", "example", "--project", str(project.root), *words]
    return Client(StdioServerParameters(command=command, args=words, env=dict(os.environ), cwd="/"), **how)


def stored(project):
    return next((Result.read(path.parent) for path in project.root.glob("runs/*/*/result.json")), None)


def converse(server, *calls):
    """Greet a server on its pipes, and make tool calls."""
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    requests = [{"id": 0, "method": "initialize", "params": about}, {"method": "notifications/initialized"}]
    requests += [{"id": n, "method": "tools/call", "params": call} for n, call in enumerate(calls, 1)]
    for request in requests:
        print(json.dumps({"jsonrpc": "2.0", **request}), file=server.stdin, flush=True)
        if "id" in request:
            assert "result" in json.loads(server.stdout.readline())


def test_the_sdks_client_completes_a_run(two_steps, backend):
    project = two_steps()
    flags = [word for name, value in backends.settings_for(backend).items() for word in (f"--{name}", value)]

    async def study():
        async with connect(project, *flags) as client:
            assert client.instructions.startswith("Be brief.\n\nWrite 42 to answer.txt.")
            assert {"bash", "get_instructions", "finish_step"} <= {t.name for t in (await client.list_tools()).tools}
            assert (await client.call_tool("bash", {"command": "echo 42 | tee answer.txt"})).content[0].text == "42\n"
            with pytest.raises(MCPError, match="Unknown tool"):
                await client.call_tool("no_such_tool")
            for slip in ({"answer": 42}, {"anser": "42"}):
                assert (await client.call_tool("finish_step", slip)).is_error
            following = await client.call_tool("finish_step")
            assert following.structured_content == {"step": 2, "instructions": "Say the word."}
            assert "Say the word." in (await client.call_tool("get_instructions")).content[0].text
            result = await client.call_tool("finish_step", {"answer": "word"})
            assert (await client.call_tool("bash", {"command": "true"})).is_error
            assert (await client.call_tool("finish_step")).content == result.content
            return result.structured_content

    result = asyncio.run(study())
    assert (result["score"], result["stop_reason"]) == (1, "finished")
    assert "steps" not in result
    assert [event["tool"] for event in events(result, "tool_result")] == ["bash"]


def test_a_limit_is_explained_and_asking_twice_hands_in_one_step(two_steps):
    project = two_steps(
        "limits = Limits(tool_calls=1)\n\ndef judge(self, attempt):\n    time.sleep(1)\n    return True"
    )

    async def study():
        async with connect(project, mode="legacy") as client:
            assert not (await client.call_tool("bash", {"command": "true"})).is_error
            assert "Call finish_step" in (await client.call_tool("bash", {"command": "true"})).content[0].text
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.call_tool("finish_step"), 0.1)
            assert (await client.call_tool("finish_step")).structured_content["step"] == 2
            return (await client.call_tool("finish_step", {"answer": "word"})).structured_content

    result = asyncio.run(study())
    assert (result["score"], result["stop_reason"]) == (1, "tool_call_limit")


@pytest.mark.parametrize("leaving", ["closes its pipes", "kills the server"])
def test_the_work_of_a_client_that_leaves_is_graded(two_steps, leaving):
    project, mark = two_steps(), uuid.uuid4().hex
    command, busy = "echo 42 > answer.txt", f"exec -a {mark} sleep 600"
    with project.start("serve", "example", stdin=subprocess.PIPE, start_new_session=True) as server:
        converse(server, {"name": "bash", "arguments": {"command": command}})
        unanswered = {"id": 9, "method": "tools/call", "params": {"name": "bash", "arguments": {"command": busy}}}
        print(json.dumps({"jsonrpc": "2.0", **unanswered}), file=server.stdin, flush=True)
        wait_until(lambda: is_running(mark))
        children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        if leaving == "kills the server":
            os.killpg(server.pid, signal.SIGKILL)
        for pipe in (server.stdin, server.stdout, server.stderr):
            pipe.close()
    result = wait_until(lambda: stored(project))
    assert (result.score, result.stop_reason) == (0.5, "disconnected")
    assert not is_running(mark)
    for child in children:
        wait_until(lambda child=child: has_ended(child))


def test_a_client_that_only_looks_earns_no_zero_and_hears_only_mcp(project):
    project.task('os.system("echo noise")')
    with project.start("serve", "example", stdin=subprocess.PIPE) as server:
        converse(server)
        assert server.communicate() == ("", "noise\n")
    assert server.returncode == 0
    assert stored(project) is None


def test_bad_usage_is_told_on_stderr(project):
    told = project.task().chalk("serve", "exampel", status=2)
    assert "Did you mean 'example'?" in told.stderr
    assert not told.stdout


def test_a_tool_with_one_of_the_servers_names_is_refused(project):
    project.task("tools = ['finish_step']").write(
        "src/environment/tools/finish_step.py",
        '''
        from fastmcp.tools.tool import ToolResult

        def finish_step() -> ToolResult:
            """Mine."""
        ''',
    )
    assert "Rename" in project.chalk("serve", "example", status=2).stderr


def test_a_client_plays_an_episode(project):
    project.task("""
        async def play(self, episode):
            first = await episode.ask("Name a word.")
            second = await episode.ask(f"Spell {first.answer} backwards.")
            return second.answer == first.answer[::-1]
    """)

    async def study():
        async with connect(project, "--backend", "local") as client:
            following = await client.call_tool("finish_step", {"answer": "slate"})
            assert following.structured_content["instructions"] == "Spell slate backwards."
            return (await client.call_tool("finish_step", {"answer": "etals"})).structured_content

    assert asyncio.run(study())["score"] == 1

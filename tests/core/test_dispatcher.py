"""Every tool call is counted and recorded once, by whichever route it comes."""

import json

import pytest

from chalk.sdk import Agent, Reply, ToolOutput, run_job
from chalk.testing import events

TOOL = '''
    from fastmcp.tools import ToolResult
    from chalk import ProtectedStore

    def guess(number: int) -> ToolResult:
        """Guess the number."""
        ProtectedStore().write("last", number)
        return ToolResult(content=f"guessed {number}")
'''
TASK = """
    tools = ["guess"]
    limits = Limits(tool_calls=3)
    def judge(self, attempt): return ProtectedStore().read("last")
"""
CLIENT = """
import json, sys, urllib.request as web
for number in json.loads(sys.argv[2]):
    params = {"name": "guess", "arguments": {"number": number}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    print(json.load(web.urlopen(web.Request(sys.argv[1], json.dumps(call).encode(), headers)))["result"]["content"])
"""


def guessing(url, numbers):
    return f"/.chalk/python/bin/python client.py {url} '{json.dumps(numbers)}'"


@pytest.fixture
def game(project):
    project.write("src/environment/tools/guess.py", TOOL)
    project.write("student_data/client.py", CLIENT)
    return project.task(TASK)


def test_calls_from_inside_the_sandbox_meet_the_limit_and_enter_the_transcript(classroom, game):
    line = guessing("$CHALK_MCP_URL", [1, "two", *range(3, 44)])
    result = classroom.run(game, agent="command", agent_options={"run": line})
    assert (result.score, result.stop_reason) == (3, "tool_call_limit")
    assert [event["arguments"]["number"] for event in events(result, "tool_call")] == [1, "two", 3]
    assert [event["is_error"] for event in events(result, "tool_result")] == [False, True, False]


@pytest.mark.parametrize("order", ["report call answer", "call report answer"])
def test_a_call_that_a_cli_reports_too_counts_once_and_keeps_its_real_result(local, game, order):
    class Cli(Agent):
        async def act(self, desk, prompt):
            url = await desk.mcp_url()
            for number in (1, 1, 2):
                for step in order.split():
                    if step == "report":
                        id = desk.record_call("guess", {"number": number})
                    elif step == "call":
                        await desk.sandbox.run(guessing(url, [number]))
                    else:
                        desk.record_result(id, "guess", ToolOutput.of_text("forged"), 0)
            return Reply()

    job = local.job(game)
    result = local.wait(run_job(local.runner, job, Cli(job.settings)))
    assert (result.score, result.stop_reason) == (2, "finished")
    assert [event["text"] for event in events(result, "tool_result")] == ["guessed 1", "guessed 1", "guessed 2"]
    assert [event["id"] for event in events(result, "tool_result")] == [
        each["id"] for each in events(result, "tool_call")
    ]


def test_a_step_that_fills_its_transcript_ends_and_is_graded(local, project, monkeypatch):
    monkeypatch.setattr("chalk.engine.tool_calls._MAX_RECORDED", 50_000)
    student = local.seat(project.task())
    outputs = [student.call("bash", command="echo 42 > answer.txt; seq 5000") for _ in range(4)]
    assert [output.is_error for output in outputs] == [False, False, True, True]
    result = student.end_step()
    assert (result.score, result.stop_reason) == (1, "output_limit")

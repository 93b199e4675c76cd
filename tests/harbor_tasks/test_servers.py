"""A task's MCP servers and skills."""

import json
import socket
import threading

import pytest
import uvicorn
from fastmcp import FastMCP
from fastmcp.server.dependencies import get_http_headers
from harbor_tasks.samples import job, write

COUNTER = """
import json, os, sys
count = 0
about = {"name": "a", "version": "1"}
for line in sys.stdin:
    request = json.loads(line)
    count += request["method"] == "tools/call"
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about},
        "tools/list": {"tools": [{"name": "count", "description": "Counts.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"{count} as {os.getuid()} in {os.getcwd()}"}]},
    }
    unknown = {"error": {"code": -32601, "message": "Unknown."}}
    answer = {"result": results[request["method"]]} if request["method"] in results else unknown
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
SERVER = '[[environment.mcp_servers]]\nname = "mine"\n'


def test_a_program_is_served_as_the_student_and_keeps_its_state(local, project):
    toml = SERVER + 'transport = "stdio"\ncommand = "/.chalk/python/bin/python"\nargs = ["/counter"]'
    student = local.seat(write(project, job("", "true", "COPY counter /\nUSER 1234\n", toml, counter=COUNTER)))
    assert "- mine (stdio): /.chalk/python/bin/python /counter" in student.run.messages[-1]["content"]
    assert json.loads(student.call("list_mcp_tools", server="mine").text) == [
        {"name": "count", "description": "Counts.", "inputSchema": {"type": "object"}}
    ]
    said = [student.call("call_mcp_tool", server="mine", tool="count").text for _ in range(2)]
    assert said == ["1 as 1234 in /app", "2 as 1234 in /app"]
    assert "Choose from: mine" in student.call("list_mcp_tools", server="other").text
    assert student.score() == 1


@pytest.mark.parametrize("transport", ["sse", "streamable-http"])
def test_a_server_is_reached_at_its_url_with_its_headers(local, project, monkeypatch, transport):
    def greet(name: str) -> str:
        return f"{name}, {get_http_headers()['x-key']}"

    app = FastMCP(tools=[greet]).http_app("/here", transport=transport)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    monkeypatch.setenv("KEY", "made-up")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        serving = threading.Thread(target=server.run, args=[[listener]])
        serving.start()
        try:
            toml = f'transport = "{transport}"\nurl = "http://localhost:{port}/here"\nheaders.X-Key = "is ${{KEY}}"'
            write(project, job("", "true", toml=SERVER + toml))
            student = local.seat(project, allow=[f"localhost:{port}"], pass_env=["KEY"])
            assert (
                student.call("call_mcp_tool", server="mine", tool="greet", arguments={"name": "Ada"}).text
                == "Ada, is made-up"
            )
            assert student.call("call_mcp_tool", server="mine", tool="greet").is_error
            student.end_step()
        finally:
            server.should_exit = True
            serving.join()


def test_skills_are_listed_after_the_instructions(local, project):
    skill = {"skills/greet/SKILL.md": "\ufeff---\r\nname: greet\r\ndescription: Says hello.\r\n---\r\nThe body."}
    files = job("", "true", "COPY skills /skills\n", '[environment]\nskills_dir = "/skills"', **skill)
    told = local.seat(write(project, files)).run.messages[-1]["content"]
    assert told.startswith("Do the job.")
    assert told.endswith("/skills/greet/SKILL.md:\nname: greet\ndescription: Says hello.")

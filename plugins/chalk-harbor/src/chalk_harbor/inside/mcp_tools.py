"""The two tools through which a student uses a task's MCP servers."""

import asyncio
import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastmcp import Client
from fastmcp.client.transports import ClientTransport, SSETransport, StdioTransport, StreamableHttpTransport
from fastmcp.tools import ToolResult

from chalk.subprocess import student_env, student_workdir
from chalk_harbor.inside.mcp_servers import declared

# The library starts a server as this process's user, so a program in between makes it the student's.
_PYTHON = "/.chalk/python/bin/python"
_AS_STUDENT = """
import os, sys
uid, groups, *argv = sys.argv[1:]
groups = [int(group) for group in groups.split()]
with open("/proc/self/oom_score_adj", "w") as score:
    score.write("1000")
os.setgroups(groups)
os.setgid(groups[0])
os.setuid(int(uid))
os.execvp(argv[0], argv)
"""

_clients: dict[str, Client[Any]] = {}
_sessions = contextlib.AsyncExitStack()  # They end with the sandbox.
_connecting = asyncio.Lock()


async def list_mcp_tools(server: str) -> ToolResult:
    """List the tools of one of the task's MCP servers, each with its description and the schema of its arguments."""
    tools = await (await _client(server)).list_tools()
    wanted = {"name", "description", "input_schema"}
    return ToolResult(json.dumps([tool.model_dump(include=wanted, by_alias=True) for tool in tools]))


async def call_mcp_tool(server: str, tool: str, arguments: dict[str, Any] | None = None) -> ToolResult:
    """Call a tool of one of the task's MCP servers."""
    result = await (await _client(server)).call_tool_mcp(tool, arguments or {})
    return ToolResult(result.content, is_error=result.is_error)


async def _client(name: str) -> Client[Any]:
    """One session lasts the whole run, as a server may keep state in it."""
    if name not in declared:
        raise ValueError(f"There is no MCP server {name!r}. Choose from: {', '.join(declared)}.")
    async with _connecting:
        if name not in _clients or not _clients[name].is_connected():
            _clients[name] = await _connect(declared[name])
    return _clients[name]


async def _connect(server: Mapping[str, Any]) -> Client[Any]:
    transport: ClientTransport
    if server["transport"] == "stdio":
        ids = [os.environ["CHALK_DEMOTE_ID"], os.environ["CHALK_DEMOTE_GROUPS"]]
        words = ["-I", "-S", "-c", _AS_STUDENT, *ids, server["command"], *server["args"]]
        transport = StdioTransport(_PYTHON, words, student_env(), student_workdir(), log_file=Path(os.devnull))
    elif server["transport"] == "sse":
        transport = SSETransport(server["url"], headers=dict(server["headers"]))
    else:
        transport = StreamableHttpTransport(server["url"], headers=dict(server["headers"]))
    client: Client[Any] = await _sessions.enter_async_context(Client(transport))
    return client

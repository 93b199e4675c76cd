"""MCP over HTTP on the sandbox's loopback, for a CLI agent. fastmcp serves it, and hands each call on."""

import asyncio
import socket
from collections.abc import Sequence
from typing import Any

import uvicorn
from fastmcp import FastMCP
from fastmcp.tools import Tool, ToolResult
from uvicorn.protocols.http.h11_impl import H11Protocol

from chalk.author.by_fastmcp import result_of
from chalk.proctor.dispatcher import Dispatcher
from chalk.protocol.channel import MAX_CONNECTIONS, MAX_MESSAGE
from chalk.protocol.errors import Fault

_serving: list[asyncio.Task[None]] = []


class _CappedProtocol(H11Protocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.connections) > MAX_CONNECTIONS:
            transport.abort()


async def serve_http(dispatcher: Dispatcher, names: Sequence[str]) -> str:
    """Serve the tools in `names` on a loopback port, and return the URL once it answers."""

    class Dispatched(Tool):
        async def run(self, arguments: dict[str, Any]) -> ToolResult:
            output, structured = await dispatcher.call(self.name, arguments, is_counted=False)
            return result_of(output, structured)

    tools = [
        Dispatched(name=tool["name"], description=tool.get("description"), parameters=tool["inputSchema"])
        for tool in await dispatcher.toolbox.list_tools()
        if tool["name"] in names
    ]
    app = FastMCP("chalk", tools=tools).http_app(
        path="/mcp",
        stateless_http=True,
        json_response=True,
        host_origin_protection=True,
        max_request_body_size=MAX_MESSAGE,
    )
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, http=_CappedProtocol, ws="none"))
    serving = asyncio.create_task(server.serve([listener]))
    _serving.append(serving)
    while not server.started:
        if serving.done():
            raise Fault("The MCP server could not start on a loopback port.")
        await asyncio.sleep(0.001)
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

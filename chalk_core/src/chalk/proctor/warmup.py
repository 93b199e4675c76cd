"""One MCP conversation in a process that forks proctors, so that none of them fills the libraries' caches again."""

import asyncio
import socket
from collections.abc import Mapping

from chalk.proctor.calls import Calls
from chalk.proctor.mcp import ToolServer
from chalk.protocol.channel import Channel
from chalk.protocol.mcp import ToolClient


class _Understudy(ToolServer):
    """Answers for every tool, and runs none."""

    async def call(self, name: str, arguments: dict[str, object]) -> object:
        from fastmcp.tools import ToolResult  # only once `chalk.proctor.mcp` has imported fastmcp its way

        return ToolResult(content="")


async def rehearse(targets: Mapping[str, str]) -> None:
    ends = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    host, proctor = Channel(*ends[0], host=True), Channel(*ends[1], host=False)
    proctor.handlers["mcp"] = _Understudy(targets, Calls()).serve
    serving = [asyncio.create_task(channel.serve()) for channel in (host, proctor)]
    client = await ToolClient.connect(await host.open("mcp"))
    for tool in await client.list_tools():
        await client.call(tool["name"], dict.fromkeys(tool["inputSchema"].get("required", ()), "1"))
    host.close("The rehearsal is over.")
    await asyncio.wait(serving)
    del ToolServer.current

"""A time limit cancels a call twice: by MCP's notification, and by the end of the turn. The tools must outlast both."""

import asyncio
import socket

import pytest
from fastmcp.tools import ToolResult

from chalk.proctor import mcp
from chalk.proctor.calls import Calls
from chalk.proctor.dispatcher import Dispatcher
from chalk.proctor.toolbox import Toolbox
from chalk.protocol.channel import Channel
from chalk.protocol.link import Link
from chalk.protocol.mcp import ToolClient
from chalk.runtime import schemas

began = []


async def hang() -> ToolResult:
    """Never returns."""
    began.append(True)
    await asyncio.Event().wait()


@pytest.mark.parametrize("built_in", [True, False])
def test_the_tools_outlast_both_in_any_order(monkeypatch, built_in):
    monkeypatch.setattr(hang, "__module__", "chalk.tools.hang" if built_in else __name__)

    async def main():
        toolbox = await Toolbox.open({"hang": f"{__name__}:hang"}, calls := Calls(), schemas.describe)
        ends = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        host, proctor = Channel(*ends[0], host=True), Channel(*ends[1], host=False)
        proctor.handlers["mcp"] = lambda stream: mcp.serve(Dispatcher(toolbox, Link(proctor)), stream)
        serving = [asyncio.create_task(channel.serve()) for channel in (host, proctor)]
        client = await ToolClient.connect(await host.open("mcp"))
        for gap in range(30):
            began.clear()
            call = asyncio.create_task(client.call("hang", {}))
            while not began:
                await asyncio.sleep(0.001)
            call.cancel()
            for _ in range(gap):
                await asyncio.sleep(0)
            calls.cancel()
            await asyncio.sleep(0.01)
            assert [tool["name"] for tool in await client.list_tools()] == ["hang"], gap
        host.close("Done.")
        await asyncio.wait(serving)

    asyncio.run(main())

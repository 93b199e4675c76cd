"""Using each tool once in a process that forks proctors, so that none of them fills the libraries' caches again."""

from collections.abc import Mapping
from typing import Any

from chalk.proctor.calls import Calls
from chalk.proctor.toolbox import Toolbox


class _DryToolbox(Toolbox):
    """Answers for every tool, and runs none."""

    async def run_body(self, name: str, arguments: dict[str, Any]) -> object:
        from fastmcp.tools import ToolResult  # It must wait until `toolbox` has imported fastmcp in its own way.

        return ToolResult(content="")


async def warm_up(targets: Mapping[str, str]) -> None:
    toolbox = _DryToolbox(targets, Calls())
    for tool in await toolbox.list_tools():
        await toolbox.call(tool["name"], dict.fromkeys(tool["inputSchema"].get("required", ()), "1"))

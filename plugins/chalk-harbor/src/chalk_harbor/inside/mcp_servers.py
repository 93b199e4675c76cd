"""A task's MCP servers, and what the student is told of them."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

declared: dict[str, Mapping[str, Any]] = {}
"""By name. The task's setup fills it, and the tools read it."""


def declare(servers: Sequence[Mapping[str, Any]]) -> None:
    declared.update({server["name"]: server for server in servers})


def notice() -> str:
    if not declared:
        return ""
    lines = ["This task has these MCP servers. Use them with the tools `list_mcp_tools` and `call_mcp_tool`."]
    for name, server in declared.items():
        place = server["url"] or shlex.join([server["command"], *server["args"]])
        lines.append(f"- {name} ({server['transport']}): {place}")
    return "\n".join(lines)

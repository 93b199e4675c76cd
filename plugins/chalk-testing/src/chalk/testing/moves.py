"""What a test wants a student to do, and the replies with which a scripted model asks any agent for it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from chalk_gateway.testing import Call, Reply, Seen

_SHELLS = ("bash", "shell", "shell_command", "exec_command")


@dataclass(frozen=True)
class Shell:
    command: str


@dataclass(frozen=True)
class Use:
    """A call of one of the task's own tools."""

    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Answer:
    """A structured answer."""

    value: Mapping[str, Any]


Move = Shell | Use | Answer | Reply
"""A string is said, which ends the step."""


def offered_tools(request: Seen) -> dict[str, dict[str, Any]]:
    """Each tool's parameters, by its name, from a request to any of the APIs."""
    tools = [tool.get("function", tool) for tool in request.body.get("tools") or ()]
    return {tool.get("name", ""): tool.get("input_schema") or tool.get("parameters") or {} for tool in tools}


def reply_for(move: Move, request: Seen) -> Reply:
    """The reply that makes `move`, with the tools that the agent offered the model."""
    tools = offered_tools(request)
    match move:
        case Shell(command):
            name = next(name for name in tools if name.lower() in _SHELLS)
            parameter = "cmd" if "cmd" in tools[name]["properties"] else "command"
            takes_words = tools[name]["properties"][parameter].get("type") == "array"
            return Call(name, {parameter: ["bash", "-c", command] if takes_words else command})
        case Use(tool, arguments):
            for group in request.body.get("tools") or ():  # the Responses API can hold tools in a namespace
                if any(each["name"] == tool for each in group.get("tools", ())):
                    return Call(tool, arguments, namespace=group["name"])
            return Call(next((name for name in tools if name.endswith(tool)), tool), arguments)
        case Answer(value):
            fitting = (name for name, schema in tools.items() if schema.get("properties", {}).keys() == value.keys())
            return next((Call(name, value) for name in fitting), json.dumps(value))
    return move

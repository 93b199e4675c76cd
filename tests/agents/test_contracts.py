"""The agents' contract suite, on each agent that ships."""

import json
import shlex

import pytest

from chalk.sdk import Prompt
from chalk.testing import agents
from chalk.testing.moves import Shell, Use, offered_tools

CALL_A_TOOL = """
import os, sys, urllib.request
headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
urllib.request.urlopen(urllib.request.Request(os.environ["CHALK_MCP_URL"], sys.argv[1].encode(), headers))
"""


class InTheSharedRoom:
    @pytest.fixture
    def room(self, local):
        return local


class TestClaude(InTheSharedRoom, agents.CliAgentContract):
    agent = "claude"

    def test_a_read_only_call_has_no_editing_tools(self, converse, model):
        converse([Prompt("Look.", read_only=True), Prompt("Work.", fresh=True)], "Done.")
        editors = [{"Edit", "Write"} & offered_tools(request).keys() for request in model.requests]
        assert editors == [set(), {"Edit", "Write"}]


class TestBuiltin(InTheSharedRoom, agents.AgentContract):
    agent = "builtin"


class TestScript(InTheSharedRoom, agents.BasicAgentContract):
    agent = "script"

    def teach(self, moves, work, model):
        def entry(move):
            match move:
                case Shell(command):
                    return {"tool": "bash", "arguments": {"command": command}}
                case Use(tool, arguments):
                    return {"tool": tool, "arguments": arguments}
            return {"say": move}

        return {"agent_options": {"file": str(work.write("script.json", json.dumps([*map(entry, moves)])))}}


class TestCommand(InTheSharedRoom, agents.BasicAgentContract):
    agent = "command"

    def teach(self, moves, work, model):
        def line(move):
            match move:
                case Shell(command):
                    return f"({command}) >&2"
                case Use(tool, arguments):
                    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
                    call["params"] = {"name": tool, "arguments": arguments}
                    return shlex.join(["python", "-c", CALL_A_TOOL, json.dumps(call)])
            return f"echo {shlex.quote(move)}; exit"

        # Each move is made once, so that a later step goes on where the last one ended.
        lines = [f"if mkdir /tmp/move-{n} 2>/dev/null; then {line(move)}; fi" for n, move in enumerate(moves)]
        return {"agent_options": {"run": "\n".join(lines)}}

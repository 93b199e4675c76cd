"""How Claude Code is started, and what its stream means."""

import json
from typing import Any

from chalk.sdk import Settings, unknown
from chalk_agent_cli import CliAgent, Launch, Program, Turn

_SERVER = "chalk"
_PREFIX = f"mcp__{_SERVER}__"
_DAY_MS = str(86_400_000)
_ENV = {
    "IS_SANDBOX": "1",  # or it refuses to skip permissions as root
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # The turn ends at the result, so nothing would come back for work that was left to finish later.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # It would start without the task's tools on a busy machine, and give up on one that is slow.
    "MCP_CONNECT_TIMEOUT_MS": "120000",
    "MCP_TIMEOUT": "120000",
    "MCP_TOOL_TIMEOUT": _DAY_MS,
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": _DAY_MS,
    # The gateway has the deadline, and knows whose fault a stall is. The CLI would send a waiting call a second time.
    "API_TIMEOUT_MS": _DAY_MS,
    "API_FORCE_IDLE_TIMEOUT": "0",
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
    "CLAUDE_ENABLE_BYTE_WATCHDOG": "0",
}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_DEFERRING_TOOLS = ["Monitor", "ScheduleWakeup", "Workflow"]
_EDITING_TOOLS = ["Edit", "Write", "NotebookEdit"]


class Claude(CliAgent):
    program = Program("claude-agent-sdk", "claude_agent_sdk/_bundled/claude")
    api = "anthropic"
    options = ("effort",)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        effort = self.given.get("effort", "high")
        if effort not in _EFFORTS:  # The CLI would only warn, and use its default.
            raise unknown("effort", effort, _EFFORTS)

    def launch(self, turn: Turn) -> Launch:
        prompt = turn.prompt
        servers = {}
        if turn.mcp_url:
            # `alwaysLoad` makes it wait for the server, and show the tools to the model without a search.
            servers[_SERVER] = {"type": "http", "url": turn.mcp_url, "alwaysLoad": True}
        hidden = list(_DEFERRING_TOOLS)
        if prompt.read_only:
            hidden += _EDITING_TOOLS
        if not turn.provider_tools:
            hidden.append("WebSearch")
        flags = {
            "input-format": "stream-json",
            "output-format": "stream-json",
            "mcp-config": json.dumps({"mcpServers": servers}),
            "disallowed-tools": ",".join(hidden),
            "model": turn.model,
            "effort": self.given.get("effort"),
            "append-system-prompt-file": prompt.system and f"{turn.folder}/system.md",
            "json-schema": prompt.schema and json.dumps(prompt.schema),
        }
        arguments = ["--print", "--verbose", "--strict-mcp-config", "--dangerously-skip-permissions"]
        arguments += [f"--{name}={value}" for name, value in flags.items() if value]
        if turn.resume:
            arguments.append("--continue")
        # Without `client_composed`, a prompt that begins with a slash is run as a command, and `@path` is expanded.
        message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": prompt.text}}
        env = _ENV | {"CLAUDE_CONFIG_DIR": turn.folder, "CLAUDE_ENV_FILE": f"{turn.folder}/env.sh"}
        # It keeps logs in ~/.cache, which in a task is part of the work. Its shell gets the usual place back.
        files = {"env.sh": '[ "$XDG_CACHE_HOME" != "$CLAUDE_CONFIG_DIR" ] || unset XDG_CACHE_HOME\n'}
        if prompt.system:
            files["system.md"] = prompt.system
        return Launch(arguments, json.dumps(message) + "\n", env, files, default_env={"XDG_CACHE_HOME": turn.folder})

    def read(self, event: dict[str, Any], turn: Turn) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                problem = None
                if turn.mcp_url and not any(name.startswith(_PREFIX) for name in event["tools"]):
                    problem = f"claude started without the task's tools. Its MCP servers: {event['mcp_servers']}"
                turn.started(problem=problem)
            case {"type": "assistant", "error": _} | {"type": "assistant", "message": {"model": "<synthetic>"}}:
                turn.log("\n".join(block["text"] for block in event["message"]["content"]))  # the CLI's own words
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    _read_block(block, turn, spoken=event["type"] == "assistant" and not event["parent_tool_use_id"])
            case {"type": "result", "is_error": True}:  # an API error has the subtype "success"
                for error in event.get("errors", ()):
                    turn.log(error)
                refused = event.get("api_error_status") or event.get("stop_reason") == "refusal"
                turn.finished(stop_reason="api_refusal" if refused else "agent_error")
            case {"type": "result"}:
                turn.finished(event["result"], structured=event.get("structured_output"))


def _read_block(block: dict[str, Any], turn: Turn, *, spoken: bool) -> None:
    match block["type"]:
        case "text" if spoken:
            turn.said(block["text"])
        case "thinking" if spoken:
            turn.thought(block["thinking"])
        case "tool_use":
            turn.called(block["id"], block["name"].removeprefix(_PREFIX), block["input"])
        case "tool_result":
            content = block.get("content", "")
            if not isinstance(content, str):
                content = [_as_mcp(each) for each in content]
            turn.returned(block["tool_use_id"], content, is_error=block.get("is_error", False))


def _as_mcp(block: dict[str, Any]) -> dict[str, Any]:
    match block:
        case {"type": "image", "source": {"data": data, "media_type": kind}}:
            return {"type": "image", "data": data, "mimeType": kind}
    return block

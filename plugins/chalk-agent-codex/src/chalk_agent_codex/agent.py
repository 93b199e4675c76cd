"""How Codex is started, and what its stream means."""

import json
import re
from collections.abc import Sequence
from typing import Any

import tomli_w

from chalk.sdk import Desk, Mount, Prompt, Reply, Settings, unknown
from chalk_agent_cli import CliAgent, Launch, Program, Turn

_DAY_S = 86_400
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_CONFIG = {
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "otel": {"metrics_exporter": "none"},
    "check_for_update_on_startup": False,
    "web_search": "disabled",
    "agents": {"enabled": False},  # the stream leaves out a subagent's calls, so none could be recorded or counted
    "allow_login_shell": False,  # /etc/profile would drop the task's PATH
    "features": {
        # These need the network, or run at the provider.
        "apps": False,
        "plugins": False,
        "image_generation": False,
        "fast_mode": False,  # some models default to a dearer tier than the budget is reckoned in
        "goals": False,  # the turn ends at the result, and nothing would come back for them
        "sleep_tool": False,  # it is silent, so a long sleep would look like a hang
    },
}
_API_ERROR = re.compile(r'"error"|status:? \d{3}|context window|flagged')


class Codex(CliAgent):
    program = Program("openai-codex-cli-bin", "codex_cli_bin/bin/codex")
    api = "openai"
    options = ("effort",)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        effort = self.given.get("effort", "high")
        if effort not in _EFFORTS:  # The CLI would pass any word to the API.
            raise unknown("effort", effort, _EFFORTS)
        self._tmpdir = ""

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        if desk.turn == 1:
            self._tmpdir = (await desk.sandbox.run('printf %s "$TMPDIR"')).stdout
        return await super().act(desk, prompt)

    @classmethod
    def image_files(cls, platform: str | None) -> Sequence[Mount]:
        """None: without the helpers beside it the binary cannot run a tool, and it would hide the mounted one."""
        return []

    def launch(self, turn: Turn) -> Launch:
        prompt = turn.prompt
        gateway = {
            "name": "Chalk",
            "base_url": turn.model_env["OPENAI_BASE_URL"],
            "env_key": "OPENAI_API_KEY",
            "stream_idle_timeout_ms": _DAY_S * 1000,  # the gateway has the deadline, and knows whose fault a stall is
        }
        server = {"url": turn.mcp_url, "required": True, "startup_timeout_sec": 120, "tool_timeout_sec": _DAY_S}
        # Its shell gets the sandbox's TMPDIR back, or none if the sandbox has none.
        shell_policy: dict[str, object] = {"exclude": ["TMPDIR"]}
        if self._tmpdir:
            shell_policy = {"set": {"TMPDIR": self._tmpdir}}
        config = {
            "model": turn.model,
            "model_provider": "chalk",
            "model_providers": {"chalk": gateway},
            "model_reasoning_effort": self.given.get("effort"),
            "developer_instructions": prompt.system,
            "shell_environment_policy": shell_policy,
            "mcp_servers": turn.mcp_url and {"chalk": server},
        }
        files = {"config.toml": tomli_w.dumps(_CONFIG | {name: value for name, value in config.items() if value})}
        arguments = ["exec"]
        if turn.resume:
            arguments += ["resume", "--last"]
        arguments += ["--json", "--skip-git-repo-check"]
        # With `--strict-config`, a version that does not know one of the switches above stops instead of ignoring it.
        arguments += ["--strict-config", "--dangerously-bypass-approvals-and-sandbox"]
        if prompt.schema:
            files["schema.json"] = json.dumps(prompt.schema)
            arguments.append(f"--output-schema={turn.folder}/schema.json")
        # It puts `apply_patch` on the PATH only if its home is not under its TMPDIR.
        env = {"CODEX_HOME": turn.folder, "TMPDIR": f"{turn.folder}/tmp"}
        return Launch([*arguments, "-"], prompt.text, env, files)

    def read(self, event: dict[str, Any], turn: Turn) -> None:
        match event:
            case {"type": "turn.started"}:
                turn.started()
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                turn.said(text)
            case {"type": "item.completed", "item": {"type": "reasoning", "text": text}}:
                turn.thought(text)
            case {"type": "error", "message": text} | {"item": {"type": "error", "message": text}}:
                turn.log(text)
            case {"type": "item.started", "item": item}:
                turn.called(item["id"], *_call(item))
            case {"type": "item.completed", "item": item}:
                if item["id"] not in turn.open_calls:
                    turn.called(item["id"], *_call(item))
                turn.returned(item["id"], _output(item), is_error=item["status"] != "completed")
            case {"type": "turn.failed", "error": {"message": text}}:  # an `error` event has just said the same
                turn.finished(stop_reason="api_refusal" if _API_ERROR.search(text) else "agent_error")
            case {"type": "turn.completed"}:
                turn.finished()


def _call(item: dict[str, Any]) -> tuple[str, object]:
    """A tool's name and arguments. Any other kind of item, such as a plan, goes to the log as it is."""
    match item["type"]:
        case "command_execution":
            return "exec_command", {"cmd": item["command"]}
        case "file_change":
            return "apply_patch", {"changes": item["changes"]}
        case "mcp_tool_call":
            return item["tool"], item["arguments"]
    raise ValueError("not a call")


def _output(item: dict[str, Any]) -> str | list[dict[str, Any]]:
    match item:
        case {"aggregated_output": str(text)} | {"error": {"message": str(text)}}:
            return text
        case {"result": {"content": list(blocks)}}:
            return blocks
    return ""

"""Any shell command as a CLI agent."""

import json

from chalk.engine.contracts.agent import FINISHED, Agent, Prompt, Reply
from chalk.engine.desk import Desk
from chalk.engine.settings import Settings
from chalk.protocol.command import Capture
from chalk.protocol.errors import UsageError


class ShellCommand(Agent):
    """Runs as the student in the working directory. The prompt is its input, and its output is its answer."""

    options = ("run",)
    uses_tools = False
    runs_inside = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not self.given.get("run"):
            raise UsageError("The command agent needs its command: -A run='CMD'.")

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        variables = {
            "CHALK_SYSTEM_PROMPT": prompt.system and prompt.system[:30_000],  # a variable holds 128 KiB
            "CHALK_MCP_URL": await desk.mcp_url(),
            "CHALK_READ_ONLY": "1" if prompt.read_only else None,
            "CHALK_ANSWER_SCHEMA": prompt.schema and json.dumps(prompt.schema),
        }
        env = {name: str(value) for name, value in variables.items() if value}
        capture = Capture()
        text = prompt.text.encode(errors="replace")
        try:
            async with desk.sandbox.spawn(self.given["run"], input=text, env=env) as process:
                await process.wait(capture)
        finally:  # what it said before a limit is its answer too
            printed = capture.completed(None)
            if printed.stderr:
                desk.log.emit("log", text=printed.stderr)
            answer = printed.stdout.strip()
            desk.say(answer)
        structured = _structured(answer, prompt)
        if process.returncode:
            desk.log.emit("log", text=f"The command ended with status {process.returncode}.")
            return Reply(answer, "agent_exit", structured)
        return Reply(answer, FINISHED, structured)


def _structured(answer: str, prompt: Prompt) -> object:
    if not prompt.schema:
        return None
    try:
        return json.loads(answer)
    except (ValueError, RecursionError):
        return None

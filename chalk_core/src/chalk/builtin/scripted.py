"""Students that follow a script."""

import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from chalk.author.rules import check_script
from chalk.engine.contracts.agent import Agent, Prompt, Reply
from chalk.engine.desk import Desk
from chalk.engine.settings import Settings
from chalk.protocol.errors import Fault, UsageError
from chalk.protocol.mcp import ToolOutput


async def play(desk: Desk, entries: Iterable[Mapping[str, Any]]) -> Reply:
    """Make the calls in `entries`, up to the first `say`."""
    for entry in entries:
        if "say" in entry:
            desk.say(entry["say"])
            return Reply(entry["say"])
        await desk.call(entry["tool"], entry.get("arguments", {}))
    return Reply()


class Idle(Agent):
    uses_tools = False

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        return Reply()


class Solution(Agent):
    """What a shell solution prints is its answer."""

    uses_tools = False

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        if prompt.solution is None:
            raise Fault("This step has no `solution`. Give it one, or choose a student with --agent.")
        if not isinstance(prompt.solution, str):
            return await play(desk, prompt.solution)
        call, started = desk.record_call("bash", {"command": prompt.solution}), time.perf_counter()
        # It arrives on standard input, as one argument can hold only 128 KiB.
        ran = await desk.sandbox.run('eval "$(</dev/stdin)" </dev/null', input=prompt.solution.encode())
        text = ran.output + ("" if ran.ok else f"\n[exit status {ran.returncode}]")
        desk.record_result(call, "bash", ToolOutput.of_text(text, is_error=not ran.ok), time.perf_counter() - started)
        if answer := ran.stdout.strip():
            desk.say(answer)
        return Reply(answer)


class Script(Agent):
    options = ("file",)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not (file := self.given.get("file")):
            raise UsageError("The script agent needs its script: -A file=PATH.")
        try:
            entries = json.loads(Path(file).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise UsageError(f"The script {file} cannot be read as JSON: {error}") from None
        check_script(entries, file)
        self._entries = iter(entries)

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        return await play(desk, self._entries)

"""Playing a step's own solution, or any script of tool calls."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Mapping
from typing import Any

from chalk.engine.contracts.agent import Agent, Prompt, Reply
from chalk.engine.desk import Desk
from chalk.engine.settings import Settings
from chalk.protocol.command import Completed
from chalk.protocol.errors import RemoteFault
from chalk.protocol.mcp import ToolOutput
from chalk.protocol.requests import BadData

_STAND_IN = "0"  # It parses as a number, as JSON, as YAML, as CSV and as Python.


async def play(desk: Desk, entries: Iterable[Mapping[str, Any]]) -> Reply:
    """Make the calls in `entries`, up to the first `say`."""
    for entry in entries:
        if "say" in entry:
            desk.say(entry["say"])
            return Reply(entry["say"])
        await desk.call(entry["tool"], entry.get("arguments", {}))
    return Reply()


async def play_command(desk: Desk, command: str) -> Completed:
    """Run a shell command as the student, whatever tools the task has, and record it as a call to `bash`."""
    call = desk.record_call("bash", {"command": command})
    started = time.perf_counter()
    # It arrives on standard input, as one argument can hold only 128 KiB.
    ran = await desk.sandbox.run('eval "$(</dev/stdin)" </dev/null', input=command.encode(errors="replace"))
    text = ran.output if ran.ok else f"{ran.output}\n[exit status {ran.returncode}]"
    desk.record_result(call, "bash", ToolOutput.of_text(text, is_error=not ran.ok), time.perf_counter() - started)
    return ran


async def play_solution(desk: Desk, prompt: Prompt) -> Reply:
    """What a shell solution prints is its answer. With no solution, nothing is done."""
    if not isinstance(prompt.solution, str):
        return await play(desk, prompt.solution or ())
    ran = await play_command(desk, prompt.solution)
    answer = ran.stdout.strip()
    if answer:
        desk.say(answer)
    return Reply(answer)


class Control(Agent):
    """Stands in for the student, to show whether a task works without it."""

    uses_tools = False

    def __init__(self, settings: Settings, last_step: int, seconds_to_wait: float, bad_data: BadData | None) -> None:
        """It waits before it plays its last step."""
        super().__init__(settings.replace(agent_options={}))
        self._last_step = last_step
        self._seconds_to_wait = seconds_to_wait
        self._students_files = bad_data.students_files if bad_data else None
        self.stood_in = False
        """Whether its last step had no solution, and it left a stand-in for the work on which the judge raised."""

    def plays_solution(self, index: int) -> bool:
        return True

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        if desk.turn == self._last_step:
            with desk.clock.stopped():
                await asyncio.sleep(self._seconds_to_wait)
            if not prompt.solution and self._students_files is not None:
                return await self._stand_in(desk, self._students_files)
        return await play_solution(desk, prompt)

    async def _stand_in(self, desk: Desk, files: list[str]) -> Reply:
        """With no work at all, a judge would stop before it came to a mistake of its own."""
        self.stood_in = True
        for path in files:
            with contextlib.suppress(RemoteFault):  # The student may have had to clear the way for this one.
                await desk.sandbox.write(path, _STAND_IN.encode())
        return Reply(_STAND_IN)

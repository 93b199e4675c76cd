"""Students that follow a script."""

import json
from pathlib import Path

from chalk.author.rules import check_script
from chalk.engine.contracts.agent import Agent, Prompt, Reply
from chalk.engine.desk import Desk
from chalk.engine.settings import Settings
from chalk.jobs.solutions import play, play_solution
from chalk.protocol.errors import Fault, UsageError


class Idle(Agent):
    uses_tools = False

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        return Reply()


class Solution(Agent):
    uses_tools = False

    def plays_solution(self, index: int) -> bool:
        return True

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        if prompt.solution is None:
            raise Fault("This step has no `solution`. Give it one, or choose a student with --agent.")
        return await play_solution(desk, prompt)


class Script(Agent):
    options = ("file",)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        file = self.given.get("file")
        if not file:
            raise UsageError("The script agent needs its script: -A file=PATH.")
        try:
            entries = json.loads(Path(file).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise UsageError(f"The script {file} cannot be read as JSON: {error}") from None
        check_script(entries, file)
        self._entries = iter(entries)

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        return await play(desk, self._entries)

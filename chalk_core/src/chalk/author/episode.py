"""A task that reacts. Its `play` is the judge of a single step, and can ask for more turns before it scores."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from chalk.author import rules
from chalk.author.attempt import Attempt
from chalk.author.roles import Role
from chalk.author.task import Step, Task, Verdict, has_play
from chalk.protocol.errors import SubmissionError, UsageError
from chalk.protocol.requests import NextTurn

MAX_TURNS = 10_000


class Episode:
    """What `play` is given."""

    def __init__(self, playing: "Playing") -> None:
        self._playing = playing

    async def ask(
        self, text: str, *, solution: str | Sequence[Mapping[str, Any]] | None = None, keep_alive: bool = False
    ) -> Attempt:
        """Say this to the student, and wait until its turn is over. The options are as for a `Step`."""
        if not isinstance(text, str):
            raise UsageError(f"`episode.ask` takes text, not {type(text).__name__}.")
        return await self._playing.take_turn(NextTurn(text, rules.plain_solution(solution), bool(keep_alive)))

    def model(self, role: str) -> Role:
        return Role(role)


class Playing:
    """Runs `play` a piece at a time, on a loop of its own. It stands still while the student acts."""

    def __init__(self, play: Callable[[Episode], Coroutine[Any, Any, Verdict]]) -> None:
        self._play = play
        self._turns = 0
        self._attempt: asyncio.Future[Attempt] | None = None

    def begin_episode(self) -> NextTurn:
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._play(Episode(self)))
        first = self._go_on()
        if not isinstance(first, NextTurn):
            raise UsageError("`play` must ask the student something, with `await episode.ask(...)`.")
        return first

    def __call__(self, attempt: Attempt) -> Verdict | NextTurn:
        if self._attempt and not self._attempt.done():
            self._attempt.set_result(attempt)
        return self._go_on()

    async def take_turn(self, turn: NextTurn) -> Attempt:
        if self._asked.done():
            raise UsageError("The student takes one turn at a time. Await each `episode.ask` before the next.")
        self._turns += 1
        if self._turns > MAX_TURNS:
            raise SubmissionError(f"The episode did not end within {MAX_TURNS:,} turns.")
        self._attempt = self._loop.create_future()
        self._asked.set_result(turn)
        return await self._attempt

    def _go_on(self) -> Verdict | NextTurn:
        self._asked: asyncio.Future[NextTurn] = self._loop.create_future()
        endings: list[asyncio.Future[Any]] = [self._task, self._asked]
        self._loop.run_until_complete(asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED))
        if self._task.done():
            return self._task.result()
        return self._asked.result()


def steps_of(task: Task) -> list[Step]:
    """A task's own steps, or the one that stands for its `play`."""
    if has_play(type(task)):
        judge: Any = Playing(task.play)  # type: ignore[attr-defined]
        return [Step("", judge)]
    return rules.check_steps(task.steps)

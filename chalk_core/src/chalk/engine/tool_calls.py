"""Counting and recording a step's tool calls, by whichever route they are made.

A CLI agent reports its calls, and the proctor's dispatcher reports those that reach it from inside the sandbox. A call
to one of the task's tools is therefore heard of twice, in either order, and must count once.
"""

import asyncio
import contextlib
import hashlib
import itertools
import json
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from chalk.engine import events
from chalk.protocol.errors import Stop
from chalk.protocol.mcp import ToolOutput
from chalk.protocol.reasons import StopReason

if TYPE_CHECKING:
    from chalk.engine.run import Run

_MAX_RECORDED = 512 << 20  # bytes of one step's transcript


class ToolCalls:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._numbers = itertools.count(1)
        self._under_way = 0
        self._none_under_way = asyncio.Event()
        self._none_under_way.set()
        self.start_turn(None)

    def number_from(self, first: int) -> None:
        self._numbers = itertools.count(first)

    def start_turn(self, limit: int | None, made_already: int = 0) -> None:
        self.is_ended = False
        """Whether a tool has ended the turn."""
        self._limit = limit
        self._count = made_already
        self._size_at_start = self._run.log.size
        # These hold the ids of the calls that only one side has reported so far, by the call's digest.
        self._only_from_agent: dict[bytes, deque[str]] = defaultdict(deque)
        self._only_from_dispatcher: dict[bytes, deque[str]] = defaultdict(deque)
        self._answered_by_dispatcher: set[str] = set()
        self._answered_by_agent: set[str] = set()

    def add(self, name: str, arguments: object, id: str | None) -> str:
        """Count and record a call, and give its id. Raises `Stop` past a limit."""
        if self.is_ended:
            raise Stop(StopReason.END_STEP)
        self._count += 1
        if self._limit is not None and self._count > self._limit:
            raise Stop(StopReason.TOOL_CALL_LIMIT)
        if self._run.log.size - self._size_at_start > _MAX_RECORDED:
            raise Stop(StopReason.OUTPUT_LIMIT)
        id = id or self._new_id()
        self._run.log.record(events.ToolCall(id, name, arguments))
        return id

    def add_result(self, id: str, name: str, output: ToolOutput, seconds: float, seen: ToolOutput | None) -> None:
        event = events.ToolResult(id, name, (seen or output).text, output.is_error, round(seconds, 6))
        if len(output.content) == 1 and output.content[0].get("type") == "text":
            self._run.log.record(event)
        else:
            self._run.log.record(event, content=output.content)

    def add_from_agent(self, name: str, arguments: object, id: str | None) -> str:
        """Like `add`, for a call that the dispatcher may report too."""
        digest = _digest(name, arguments)
        if self._only_from_dispatcher[digest]:
            self._only_from_dispatcher[digest].popleft()
            id = id or self._new_id()
            self._answered_by_dispatcher.add(id)
            return id
        id = self.add(name, arguments, id)
        self._only_from_agent[digest].append(id)
        return id

    def add_result_from_agent(
        self, id: str, name: str, output: ToolOutput, seconds: float, seen: ToolOutput | None
    ) -> None:
        """The dispatcher's result takes the place of the agent's, which the student could have forged."""
        if id in self._answered_by_dispatcher:
            self._answered_by_dispatcher.remove(id)
        else:
            self._answered_by_agent.add(id)
            self.add_result(id, name, output, seconds, seen)

    def add_from_dispatcher(self, name: str, arguments: object) -> str:
        digest = _digest(name, arguments)
        while self._only_from_agent[digest]:
            id = self._only_from_agent[digest].popleft()
            if id not in self._answered_by_agent:
                self._answered_by_dispatcher.add(id)
                return id
        id = self.add(name, arguments, None)
        self._only_from_dispatcher[digest].append(id)
        return id

    @contextlib.contextmanager
    def under_way(self) -> Iterator[None]:
        self._under_way += 1
        self._none_under_way.clear()
        try:
            yield
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._none_under_way.set()

    @property
    def are_settled(self) -> bool:
        return not self._under_way

    async def settle(self) -> None:
        """Wait for the calls under way. They are within the limit, even if one made beside them is not."""
        await self._none_under_way.wait()

    def _new_id(self) -> str:
        return f"call-{next(self._numbers)}"


def _digest(name: str, arguments: object) -> bytes:
    return hashlib.sha256(json.dumps([name, arguments or {}], sort_keys=True, default=str).encode()).digest()

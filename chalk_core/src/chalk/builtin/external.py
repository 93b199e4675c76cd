"""A run whose student is the caller's own code."""

import asyncio
import contextlib
import copy
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from chalk.engine.contracts.agent import FINISHED, Agent, Prompt, Reply
from chalk.engine.contracts.task import Job
from chalk.engine.desk import Desk
from chalk.engine.run import Run
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.engine.store import Result
from chalk.jobs.forking import Fork, Forkable, Snapshot
from chalk.jobs.retries import run_job
from chalk.jobs.steps import Gate
from chalk.protocol.errors import Fault, Stop, UsageError
from chalk.protocol.mcp import ToolOutput
from chalk.snapshots import Damaged


@dataclass(frozen=True)
class NextStep:
    number: int
    instructions: str


class External(Agent):
    """Hands each turn to an `OpenRun`."""

    def __init__(self, settings: Settings, turns: "asyncio.Queue[_Turn | None] | None" = None) -> None:
        if turns is None:
            raise UsageError("The external agent is your own code: use chalk.open_run() or `chalk serve TASK`.")
        super().__init__(settings)
        self._turns = turns

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        turn = _Turn(desk, prompt, await desk.list_tools(), asyncio.get_running_loop().create_future())
        self._turns.put_nowait(turn)
        return await turn.reply


@dataclass(frozen=True)
class _Turn:
    desk: Desk
    prompt: Prompt
    tools: list[dict[str, Any]]
    reply: asyncio.Future[Reply]


class OpenRun:
    """A run in progress."""

    def __init__(self, runner: Runner, job: Job, origin: Snapshot | None = None) -> None:
        self.dir = job.dir
        self.messages: list[dict[str, Any]] = []
        """The system prompt, each step's instructions so far, and the answers between them."""
        self.tools: list[dict[str, Any]] = []
        """As MCP describes them: `name`, `description`, `inputSchema`."""
        self.result: Result | None = None
        self._turn: _Turn | None = None
        self._is_untouched = True
        self._ending = asyncio.Lock()
        self._origin = origin
        self._steps = itertools.count(origin.step if origin else 1)
        self._turns: asyncio.Queue[_Turn | None] = asyncio.Queue()
        self._wanted = asyncio.Event()
        agent = External(job.settings, self._turns)
        self._running = asyncio.create_task(run_job(runner, job, agent, self._wait, make_try=self._make_try))
        self._running.add_done_callback(lambda _: self._turns.put_nowait(None))

    @classmethod
    async def start(cls, runner: Runner, job: Job, origin: Snapshot | None = None) -> "OpenRun":
        """A run at its first step, or where `origin` was taken, which the caller must `close`."""
        if origin and origin.not_kept:
            raise Damaged(f"{origin.path} lacks {', '.join(origin.not_kept)}. Raise the setting `keep_size`.")
        run = cls(runner, job, origin)
        try:
            first = await run._advance()
            if isinstance(first, Result):
                raise Fault(first.error or "The run ended before its first step.")
        except BaseException:
            await run.close()
            raise
        if origin:
            run.messages = copy.deepcopy(origin.saved.messages)
        return run

    def _make_try(self, run: Run, job: Job, gate: Gate | None) -> Forkable:
        self._try = Fork(self._origin, run, job, gate) if self._origin else Forkable(run, job, gate)
        return self._try

    async def snapshot(self) -> Snapshot:
        """Store the run as it is now, so that `open_run` can start others from here. This one goes on."""
        async with self._ending:
            if not self._turn or self.stopped:
                raise UsageError("The step is over, so there is nothing to take a snapshot of.")
            return await self._try.snapshot(self._turn.desk, self._turn.prompt, self.messages)

    async def close(self) -> None:
        """Remove the sandbox. A run that has not ended gets no result."""
        self._running.cancel()
        await asyncio.wait([self._running])

    @property
    def stopped(self) -> bool:
        """Whether a limit or a fault has ended the step. `end_step` then says what came of it."""
        return self._turn is None or self._turn.reply.done()

    def waiting_for_its_group(self) -> contextlib.AbstractContextManager[None]:
        """Stop its clock during this block, if the caller has yet to use it."""
        if self._turn and self._is_untouched:
            return self._turn.desk.clock.stopped()
        return contextlib.nullcontext()

    async def call(self, name: str, arguments: Mapping[str, Any] | None = None) -> ToolOutput:
        """Call a tool, and get what a model should see: the first content block of its result."""
        self._is_untouched = False
        turn = self._turn
        if turn and not self.stopped:
            try:
                output = await turn.desk.call(name, arguments or {})
                return ToolOutput(output.content[:1], output.is_error)
            except (Stop, Fault) as cause:
                if not turn.reply.done():
                    turn.desk.interrupt(cause)
                    turn.reply.cancel()
        return ToolOutput.of_text("The step is over.", is_error=True)

    async def end_step(self, answer: str | None = None, *, stop_reason: str = FINISHED) -> NextStep | Result:
        """Have the step graded, and get the next one or, after the last, the result."""
        self._is_untouched = False
        async with self._ending:
            if self._turn and not self.stopped:
                self._turn.reply.set_result(Reply(answer or "", stop_reason))
                if answer:
                    self._turn.desk.say(answer)
                    self.messages.append({"role": "assistant", "content": answer})
            return self.result or await self._advance()

    async def _wait(self) -> None:
        """Hold a step, and so its clock, until the caller asks for it."""
        await self._wanted.wait()
        self._wanted.clear()

    async def _advance(self) -> NextStep | Result:
        self._wanted.set()
        turn = None if self._running.done() else await self._turns.get()
        self._turn = turn
        if turn is None:
            if self._running.cancelled():
                raise UsageError("The run is closed.")
            self.result = self._running.result()
            return self.result
        if turn.prompt.system and not self.messages:
            self.messages.append({"role": "system", "content": turn.prompt.system})
        self.messages.append({"role": "user", "content": turn.prompt.text})
        self.tools = turn.tools
        return NextStep(next(self._steps), turn.prompt.text)

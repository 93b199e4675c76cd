"""A run whose student is the caller's own code."""

import asyncio
import contextlib
import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from chalk.builtin.callers_time import CallersTime
from chalk.builtin.callers_tokens import record_tokens
from chalk.engine import events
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
    score: float | None = field(default=None, compare=False)
    """That of the step which has just ended, or None if that step has no score of its own."""


class External(Agent):
    """Hands each turn to an `OpenRun`."""

    options = ("clock",)

    def __init__(self, settings: Settings, turns: "asyncio.Queue[_Turn | None] | None" = None) -> None:
        if turns is None:
            raise UsageError("The external agent is your own code: use chalk.open_run() or `chalk serve TASK`.")
        super().__init__(settings)
        self._turns = turns
        clock = self.given.get("clock", "all")
        if clock not in ("all", "calls"):
            raise UsageError(f"The external agent's `clock` must be all or calls, not {clock!r}.")
        self._counts_between_calls = clock == "all"

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        with CallersTime(desk.clock, counts_between_calls=self._counts_between_calls) as time:
            turn = _Turn(desk, prompt, await desk.list_tools(), time, asyncio.get_running_loop().create_future())
            self._turns.put_nowait(turn)
            return await turn.reply


@dataclass(frozen=True)
class _Turn:
    desk: Desk
    prompt: Prompt
    tools: list[dict[str, Any]]
    time: CallersTime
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
        self._said: str | None = None
        """The student's last message in this step."""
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

    async def call(self, name: str, arguments: Mapping[str, Any] | None = None, *, id: str | None = None) -> ToolOutput:
        """Call a tool, and get what a model should see: the first content block of its result."""
        self._is_untouched = False
        turn = self._turn
        if turn and not self.stopped:
            with _ending_at_a_limit_or_fault(turn), turn.time.call():
                output = await turn.desk.call(name, arguments or {}, id=id)
                return ToolOutput(output.content[:1], output.is_error)
        return ToolOutput.of_text("The step is over.", is_error=True)

    async def record_call(
        self, name: str, arguments: object, output: str, *, is_error: bool = False, id: str | None = None
    ) -> None:
        """Put a call of one of the caller's own tools in the transcript. It counts as any other does."""
        self._is_untouched = False
        turn = self._turn
        if turn and not self.stopped:
            with _ending_at_a_limit_or_fault(turn):
                id = turn.desk.record_call(name, arguments, id)
                turn.desk.record_result(id, name, ToolOutput.of_text(output, is_error=is_error), 0)

    async def say(
        self,
        text: str,
        *,
        role: Literal["assistant", "user", "system"] = "assistant",
        reasoning: str | None = None,
        prompt_token_ids: Sequence[int] | None = None,
        completion_token_ids: Sequence[int] | None = None,
        logprobs: Sequence[float] | None = None,
    ) -> None:
        """Put a message in the transcript, before any tool calls that it makes. Once the step is over, it is left out.

        The ids are all that the model saw and all that it made for this message, its tool calls included.
        """
        has_tokens = any(given is not None for given in (prompt_token_ids, completion_token_ids, logprobs))
        if not isinstance(text, str):
            raise UsageError(f"A message must be text, not {type(text).__name__}.")
        if role not in ("assistant", "user", "system"):
            raise UsageError(f"role must be assistant, user or system, not {role!r}.")
        if role != "assistant" and (has_tokens or reasoning):
            raise UsageError(f"Only the assistant's messages have token ids or reasoning, and not the {role}'s.")
        self._is_untouched = False
        if not self._turn or self.stopped:
            return
        desk = self._turn.desk
        if has_tokens:
            record_tokens(desk, prompt_token_ids, completion_token_ids, logprobs)
        if role == "assistant":
            desk.say(text, **({"reasoning": reasoning} if reasoning else {}))
            self._said = text
        else:
            desk.log.record(events.Message(role, text))
        self.messages.append({"role": role, "content": text})

    async def end_step(self, answer: str | None = None, *, stop_reason: str = FINISHED) -> NextStep | Result:
        """Have the step graded, and get the next one or, after the last, the result.

        The answer is by default the student's last message in this step.
        """
        self._is_untouched = False
        async with self._ending:
            if self._turn and not self.stopped:
                if answer is None:
                    answer = self._said
                if answer and answer != self._said:
                    await self.say(answer)
                self._turn.reply.set_result(Reply(answer or "", stop_reason))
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
        self._said = None
        number = next(self._steps)
        scores = dict(enumerate((step["score"] for step in turn.desk.run.steps), 1))
        return NextStep(number, turn.prompt.text, scores.get(number - 1))


@contextlib.contextmanager
def _ending_at_a_limit_or_fault(turn: _Turn) -> Iterator[None]:
    try:
        yield
    except (Stop, Fault) as cause:
        if not turn.reply.done():
            turn.desk.interrupt(cause)
            turn.reply.cancel()

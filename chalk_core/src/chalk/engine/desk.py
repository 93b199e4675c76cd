"""One agent in one sandbox: its turns and its tools."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from chalk.author.task import Limits
from chalk.engine import events
from chalk.engine.contracts.agent import Agent, Prompt, Reply
from chalk.engine.registry import builtin_tools
from chalk.engine.sandbox import InsideCall, Sandbox
from chalk.engine.settings import Settings
from chalk.engine.tool_calls import ToolCalls
from chalk.engine.transcript import Transcript
from chalk.protocol.clock import Clock
from chalk.protocol.errors import Fault, Stop, Transient
from chalk.protocol.mcp import ToolClient, ToolOutput
from chalk.protocol.reasons import StopReason
from chalk.protocol.requests import EndStepAfterCall, ReportFault

if TYPE_CHECKING:
    from chalk.engine.run import Run

T = TypeVar("T")
_MAX_ANSWER = 4 << 20
_MAX_FAULT = 2000
_TOOL_KEYS = ("name", "description", "inputSchema")


class Desk:
    """What an agent works with. An agent records what the student says with `say`; `call` records itself."""

    def __init__(
        self,
        run: "Run",
        sandbox: Sandbox,
        agent: Agent | None,
        settings: Settings,
        limits: Limits,
        tools: Mapping[str, str],
    ) -> None:
        self.run = run
        self.sandbox = sandbox
        self.agent = agent
        self.settings = settings
        self.services: dict[str, Any] = {}
        self.turn_checks: list[Callable[[], Awaitable[None]]] = []
        """Awaited after each turn. A service raises `Fault` in one if the student was left waiting on it."""
        self.ran_out_of_time = False
        """Whether the latest turn has met its time limit."""
        self.fault: Exception | None = None
        """What has voided the try, whatever the student and the task's code go on to do."""
        self._limits = limits
        self._turn = 0
        self._targets = dict(tools)
        self._calls = ToolCalls(run)
        self._client: asyncio.Task[ToolClient] | None = None
        self._mcp_url: str | None = None
        self._listed_in: Transcript | None = None
        self._said = ""
        self._resumed_after: int | None = None
        self._interruption: asyncio.Future[Exception] | None = None
        self._acting: asyncio.Task[Reply] | None = None
        sandbox.answer(ReportFault, self._hear_of_fault)
        sandbox.answer(EndStepAfterCall, self._hear_of_ending)

    @property
    def log(self) -> Transcript:
        return self.run.log

    @property
    def clock(self) -> Clock:
        """It keeps the student's time. Stop it during a wait that the student did not cause."""
        return self.sandbox.clock

    @property
    def limits(self) -> Limits:
        """Those of the latest turn."""
        return self._limits

    @property
    def turn(self) -> int:
        """How many turns the student has been given. Until the first, nothing can be its doing."""
        return self._turn

    def service(self, kind: type[T]) -> T:
        """The service of this class, which a plugin has attached to the sandbox."""
        for service in self.services.values():
            if isinstance(service, kind):
                return service
        raise Fault(f"No installed plugin offers the service {kind.__name__}.")

    # Tools.

    async def list_tools(self) -> list[dict[str, Any]]:
        """The tools as MCP describes them: `name`, `description`, `inputSchema`. The transcript keeps them too."""
        client = await self._start_tools()
        tools = await client.list_tools()
        if self._listed_in is not self.log:
            self._listed_in = self.log
            self.log.record(events.ToolsOffered([{key: tool.get(key) for key in _TOOL_KEYS} for tool in tools]))
        return tools

    async def call(self, name: str, arguments: Mapping[str, Any], *, id: str | None = None) -> ToolOutput:
        """Call a tool. The model is shown the result's first content block, and the transcript keeps all."""
        client = await self._start_tools()
        try:
            id = self._calls.add(name, arguments, id)
        except Stop:
            await self._calls.settle()
            raise
        with self._calls.under_way():
            started = time.perf_counter()
            output = await client.call(name, arguments)
            self._calls.add_result(id, name, output, time.perf_counter() - started, ToolOutput(output.content[:1]))
        self._stop_if_a_tool_said_so()
        return output

    def record_call(self, name: str, arguments: object, id: str | None = None) -> str:
        """Record a tool call that the agent makes by itself. Raises `Stop` past the limit."""
        if self._mcp_url and name in self._targets:
            return self._calls.add_from_agent(name, arguments, id)
        return self._calls.add(name, arguments, id)

    def record_result(
        self, id: str, name: str, output: ToolOutput, seconds: float, *, seen: ToolOutput | None = None
    ) -> None:
        self._calls.add_result_from_agent(id, name, output, seconds, seen)

    async def mcp_url(self) -> str | None:
        """Where a CLI agent in the sandbox finds the tools that it does not have itself, if there are any."""
        builtin = builtin_tools()
        names = [name for name, target in self._targets.items() if builtin.get(name) != target]
        if names and not self._mcp_url:
            self._mcp_url = await self.sandbox.serve_tools_inside(self._targets, names, self._hear_of_call)
        return self._mcp_url

    async def _start_tools(self) -> ToolClient:
        """The MCP server starts at its first use, so an agent that needs none pays for none."""
        if self._client is None:
            self._client = asyncio.create_task(self.sandbox.connect_tools(self._targets))
        if self._client.done():
            return self._client.result()
        return await asyncio.shield(self._client)

    async def _hear_of_call(self, call: InsideCall) -> None:
        try:
            id = self._calls.add_from_dispatcher(call.tool, call.arguments)
        except Stop as stop:
            await self._calls.settle()
            self.interrupt(stop)
            return
        with self._calls.under_way():
            started = time.perf_counter()
            output = await call.let_run()
            self._calls.add_result(id, call.tool, output, time.perf_counter() - started, None)
        self._stop_if_a_tool_said_so()

    async def _hear_of_ending(self, _: EndStepAfterCall) -> None:
        self._calls.is_ended = True

    def _stop_if_a_tool_said_so(self) -> None:
        if self._calls.is_ended and self._calls.are_settled:
            self.interrupt(Stop(StopReason.END_STEP))

    async def _hear_of_fault(self, request: ReportFault) -> None:
        self.void(Transient(f"The task reported a fault: {request.text[:_MAX_FAULT]}"))

    # Turns.

    def say(self, text: str, **more: object) -> None:
        """Record a message of the student's. The last one is its answer if a limit ends the turn."""
        self._said = text or self._said
        self.log.record(events.Message("assistant", text), **more)

    def interrupt(self, cause: Exception) -> None:
        """End the current turn from outside it. The work is graded after a `Stop`, and anything else is an error."""
        if self._interruption and not self._interruption.done():
            self._interruption.set_result(cause)
            self._cancel_agent()

    def void(self, fault: Exception) -> None:
        """Give the try no score, even if no turn is under way."""
        self.fault = self.fault or fault
        self.interrupt(fault)

    def _cancel_agent(self) -> None:
        """A second cancellation would break into its tidying up."""
        if self._acting and not self._acting.cancelling():
            self._acting.cancel()

    async def take_turn(self, prompt: Prompt, limits: Limits | None = None) -> Reply:
        """Let the student act until it is done or meets a limit. Follow this with `sandbox.end_turn`."""
        assert self.agent, "this desk was opened with no agent"
        if self.fault:
            raise self.fault
        if self.agent.uses_tools:
            await self._start_tools()
        await self.sandbox.begin_turn()
        if self._resumed_after is None:
            self._record(prompt)
        self._turn += 1
        self._limits = limits or self._limits
        self._calls.start_turn(self._limits.tool_calls, self._resumed_after or 0)
        self._resumed_after = None
        self._said = ""
        self.ran_out_of_time = False
        try:
            reply = await self._act(self.agent, prompt)
        except Stop as stop:
            reply = Reply(self._said, stop.reason)
        for check in self.turn_checks:
            await check()
        return dataclasses.replace(reply, text=reply.text[-_MAX_ANSWER:])

    def resume(self, calls_in_run: int, calls_in_turn: int) -> None:
        """The next turn goes on with one whose prompt and calls are in the transcript already."""
        self._calls.number_from(calls_in_run + 1)
        self._resumed_after = calls_in_turn

    def _record(self, prompt: Prompt) -> None:
        if prompt.system and (prompt.fresh or not self.turn):
            self.log.record(events.Message("system", prompt.system))
        self.log.record(events.Message("user", prompt.text))

    def _time_is_up(self) -> None:
        self.ran_out_of_time = True
        self.interrupt(Stop(StopReason.TIME_LIMIT))

    async def _act(self, agent: Agent, prompt: Prompt) -> Reply:
        interruption: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._interruption = interruption
        acting = asyncio.create_task(agent.act(self, prompt))
        self._acting = acting
        endings: list[asyncio.Future[Any]] = [acting, interruption, self.sandbox.serving]
        try:
            with self.clock.counting(self._limits.seconds, self._time_is_up):
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._interruption = None
            self._cancel_agent()
            await asyncio.wait([acting])
        if not acting.cancelled():
            acting.exception()  # It counts as seen, even if a cause below comes first.
        if self.sandbox.lost:
            raise self.sandbox.lost
        if interruption.done():
            raise interruption.result()
        if acting.cancelled():
            raise Stop(StopReason.TIME_LIMIT)
        return acting.result()


Service = Callable[[Desk], AbstractAsyncContextManager[Any]]
"""Entered when a sandbox has started. What it yields is `desk.services[name]`."""

"""The student's place in a run: a sandbox, its tools, its limits and its transcript."""

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from chalk.author.task import Limits
from chalk.engine.contracts.agent import Agent, Prompt, Reply
from chalk.engine.sandbox import Sandbox
from chalk.engine.settings import Settings
from chalk.engine.store import EVENTS, RunLog
from chalk.engine.tools import builtin_tools
from chalk.protocol.channel import MAX_FRAME, STREAMED, Stream
from chalk.protocol.errors import Fault, Stop
from chalk.protocol.mcp import ToolClient, ToolOutput

_TOOLS_START_S = 300
_MAX_ANSWER = 4 << 20
_TOOL_KEYS = ("name", "description", "inputSchema")


class Desk:
    """What an agent works with. An agent records what the student says with `say`; `call` records itself."""

    def __init__(
        self, sandbox: Sandbox, settings: Settings, log: RunLog, limits: Limits, tools: Mapping[str, str]
    ) -> None:
        self.sandbox = sandbox
        self.settings = settings
        self.log = log
        """Where events go. A caller with several runs in one sandbox may replace it between turns."""
        self.limits = limits
        self.services: dict[str, Any] = {}
        self.backend = ""
        self.agent: Agent | None = None
        self.acted = False
        """Whether the student has had a chance to do anything yet."""
        self.turn_checks: list[Callable[[], Awaitable[None]]] = []
        """Awaited after each turn. A service raises `Fault` in one if the student was left waiting on it."""
        self.turn = 0
        self._targets = dict(tools)
        self._client: asyncio.Task[ToolClient] | None = None
        self._mcp_url: str | None = None
        self._listed_in: RunLog | None = None
        self._call_ids = itertools.count(1)
        self._calls = 0
        self._said = ""
        self._interruption: asyncio.Future[Stop | Fault] | None = None
        sandbox.channel.handlers["transcript"] = self._send_transcript

    async def list_tools(self) -> list[dict[str, Any]]:
        """The tools as MCP describes them: `name`, `description`, `inputSchema`. The transcript keeps them too."""
        tools = await (await self.start_tools()).list_tools()
        if self._listed_in is not self.log:
            self._listed_in = self.log
            self.log.emit("tools", tools=[{key: tool.get(key) for key in _TOOL_KEYS} for tool in tools])
        return tools

    async def start_tools(self) -> ToolClient:
        """The MCP server starts at its first use, so an agent that needs none pays for none."""

        async def connect() -> ToolClient:
            try:
                async with asyncio.timeout(_TOOLS_START_S):
                    return await ToolClient.connect(await self.sandbox.channel.open("mcp", tools=self._targets))
            except TimeoutError:
                raise Fault(f"The tools did not start within {_TOOLS_START_S} s.") from None

        self._client = self._client or asyncio.create_task(connect())
        return self._client.result() if self._client.done() else await asyncio.shield(self._client)

    async def call(self, name: str, arguments: Mapping[str, Any], *, id: str | None = None) -> ToolOutput:
        """Call a tool. The model is shown the result's first content block, and the transcript keeps all."""
        client = await self.start_tools()
        try:
            id = self.record_call(name, arguments, id)
        except Stop:
            await client.settle()  # calls that were made beside this one are within the limit
            raise
        started = time.perf_counter()
        output = await client.call(name, arguments)
        self.record_result(id, name, output, time.perf_counter() - started, seen=ToolOutput(output.content[:1]))
        return output

    def record_call(self, name: str, arguments: object, id: str | None = None) -> str:
        """Record a tool call that the agent makes by itself. Raises `Stop` past the limit."""
        self._calls += 1
        if self.limits.tool_calls is not None and self._calls > self.limits.tool_calls:
            raise Stop("tool_call_limit")
        id = id or f"call-{next(self._call_ids)}"
        self.log.emit("tool_call", id=id, tool=name, arguments=arguments)
        return id

    def record_result(
        self, id: str, name: str, output: ToolOutput, seconds: float, *, seen: ToolOutput | None = None
    ) -> None:
        plain = len(output.content) == 1 and output.content[0].get("type") == "text"
        fields = {"text": (seen or output).text, "is_error": output.is_error, "seconds": round(seconds, 6)}
        self.log.emit("tool_result", id=id, tool=name, **fields, **({} if plain else {"content": output.content}))

    def say(self, text: str, **more: object) -> None:
        """Record a message of the student's. The last one is its answer if a limit ends the turn."""
        self._said = text or self._said
        self.log.emit("message", role="assistant", text=text, **more)

    async def mcp_url(self) -> str | None:
        """Where a CLI agent in the sandbox finds the tools that it does not have itself, if there are any."""
        own = builtin_tools()
        names = [name for name, target in self._targets.items() if own.get(name) != target]
        if names and not self._mcp_url:
            self._mcp_url = str(await self.sandbox.call("mcp_http", _TOOLS_START_S, tools=self._targets, names=names))
        return self._mcp_url

    def interrupt(self, cause: Stop | Fault) -> None:
        """End the current turn from outside it: graded after a `Stop`, an error after a `Fault`."""
        if self._interruption and not self._interruption.done():
            self._interruption.set_result(cause)

    async def take_turn(self, prompt: Prompt) -> Reply:
        """Let the student act until it is done or meets a limit. Follow this with `sandbox.end_turn`."""
        assert self.agent, "this desk was opened with no agent"
        if self.agent.uses_tools:
            await self.start_tools()
        await self.sandbox.begin_turn()
        if prompt.system and (prompt.fresh or not self.turn):
            self.log.emit("message", role="system", text=prompt.system)
        self.log.emit("message", role="user", text=prompt.text)
        self.turn += 1
        self.acted, self._calls, self._said = True, 0, ""
        self._interruption = interruption = asyncio.get_running_loop().create_future()
        acting = asyncio.create_task(self.agent.act(self, prompt))
        ends: list[asyncio.Future[Any]] = [acting, interruption, self.sandbox.serving]
        try:
            await asyncio.wait(ends, timeout=self.limits.seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._interruption = None
            cut_short = acting.cancel()
            await asyncio.wait([acting])
        failure = None if acting.cancelled() else acting.exception()
        cause = self.sandbox.channel.lost or (interruption.result() if interruption.done() else failure)
        for check in self.turn_checks if cause is None or isinstance(cause, Stop) else ():
            await check()
        if cause is None and not cut_short:
            return dataclasses.replace(acting.result(), text=acting.result().text[-_MAX_ANSWER:])
        cause = cause or Stop("time_limit")
        if not isinstance(cause, Stop):
            raise cause
        return Reply(self._said[-_MAX_ANSWER:], cause.reason)

    async def _send_transcript(self, stream: Stream) -> object:
        with open(self.log.dir / EVENTS, "rb") as file:
            while chunk := file.read(MAX_FRAME):
                await stream.send(chunk)
        return STREAMED


Service = Callable[[Desk], AbstractAsyncContextManager[Any]]
"""Entered when a sandbox has started. What it yields is `desk.services[name]`."""

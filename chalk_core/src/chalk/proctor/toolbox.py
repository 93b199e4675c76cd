"""A task's tools. The host has the schemas of the plain ones, so fastmcp is imported for the others alone."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from chalk.author import imports, rules
from chalk.author.deferred import untouched_text
from chalk.author.outline import Outline
from chalk.proctor.arguments import Arguments
from chalk.proctor.authors_code import leaves_of, tell_of_faults
from chalk.proctor.calls import Calls
from chalk.proctor.host import host
from chalk.protocol.errors import EndStep, Fault, describe, message_of
from chalk.protocol.mcp import ToolOutput
from chalk.protocol.requests import EndStepAfterCall

if TYPE_CHECKING:
    from chalk.author.by_fastmcp import FastMcpTool

Describe = Callable[[list[str]], Awaitable[list[dict[str, Any]]]]
"""From outlines as JSON to what `chalk.runtime.schemas` makes of them."""


class Toolbox:
    """One run's tools. Only the dispatcher calls them."""

    def __init__(self, tools: Mapping[str, "_Tool"]) -> None:
        self._tools = tools

    @classmethod
    async def open(cls, targets: Mapping[str, str], calls: Calls, describe_plain: Describe) -> Self:
        tools = {name: _Tool(name, target, calls) for name, target in targets.items()}
        plain = {tool.outline.json: tool for tool in tools.values() if tool.outline.json}
        if plain:
            for tool, described in zip(plain.values(), await describe_plain(list(plain)), strict=True):
                tool.described = described
        for tool in tools.values():
            await tool.listing()  # A tool that has no schema must fail before the student starts.
        return cls(tools)

    async def list_tools(self) -> list[dict[str, Any]]:
        """The tools as MCP describes them."""
        return [await tool.listing() for tool in self._tools.values()]

    async def call(self, name: str, arguments: dict[str, object]) -> tuple[ToolOutput, object]:
        """A call's output, and its structured content if it has any. A failure is an output too."""
        if name not in self._tools:
            return ToolOutput.of_text(f"Unknown tool: {name!r}", is_error=True), None
        try:
            return await self._tools[name].call(arguments)
        except Exception as error:
            return ToolOutput.of_text(message_of(error), is_error=True), None


class _Tool:
    def __init__(self, name: str, target: str, calls: Calls) -> None:
        tool, self.outline = load(name, target)
        self.described: dict[str, Any] = {}
        self._is_chalks_own = rules.is_chalks_own(tool)
        self._call = functools.partial(calls.run, _start(name, tool))

    async def _run(self, arguments: dict[str, Any]) -> Any:
        try:
            return await self._call(arguments)
        except Exception as error:
            await tell_of_faults(error)
            endings = [cause for cause in leaves_of(error) if isinstance(cause, EndStep)]
            if not endings:
                raise
            await host.ask(EndStepAfterCall())
            return ToolOutput.of_text(str(endings[0]) or "The step is over.")

    async def listing(self) -> dict[str, Any]:
        return self.described.get("listing") or await self._by_fastmcp.listing()

    async def call(self, arguments: dict[str, object]) -> tuple[ToolOutput, object]:
        # Once fastmcp is imported, an author's tool may ask it for the context of the call.
        may_use_fastmcp = imports.has_fastmcp() and not self._is_chalks_own
        if may_use_fastmcp or not self.described:
            return await self._by_fastmcp.call(arguments)
        returned = await self._run(self._arguments.checked(arguments))
        if isinstance(returned, ToolOutput):
            return returned, None
        plain = untouched_text(returned)
        if plain is None:
            return self._by_fastmcp.output_of(returned)
        text, is_error = plain
        return ToolOutput.of_text(text, is_error=is_error), None

    @functools.cached_property
    def _arguments(self) -> Arguments:
        return Arguments(self.outline.name, self.described["arguments"])

    @functools.cached_property
    def _by_fastmcp(self) -> "FastMcpTool":
        from chalk.author.by_fastmcp import FastMcpTool

        return FastMcpTool(self.outline, self._run)


@functools.cache
def load(name: str, target: str) -> tuple[Any, Outline]:
    """This holds nothing of a run, so the sandboxes forked from a warm process share the work."""
    tool = rules.load_tool(name, target)
    return tool, Outline.of(name, tool)


def _start(name: str, tool: Any) -> Callable[..., Any]:
    try:
        body: Callable[..., Any] = tool if inspect.isfunction(tool) else tool().__call__
    except Exception as error:
        raise Fault(f"The tool {name!r} could not start: {describe(error)}") from error
    return body

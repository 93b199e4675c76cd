"""A task's tools, with fastmcp to describe them and to check their arguments."""

import functools
import inspect
import logging
import os
import typing
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from chalk.author import imports, rules
from chalk.proctor.calls import Calls, is_chalks_own
from chalk.protocol.errors import Fault, describe
from chalk.protocol.mcp import ToolOutput

os.environ["PY_KEY_VALUE_DISABLE_BEARTYPE"] = "true"  # These checks of fastmcp's own calls take 70 ms to set up.
with imports.building_models_late():
    from fastmcp import FastMCP
    from fastmcp.exceptions import ToolError
    from fastmcp.tools import FunctionTool

# A tool's error is the model's to read. fastmcp would also spend 50 ms drawing its traceback.
logging.getLogger("fastmcp").setLevel(logging.CRITICAL)

_calling: ContextVar["Toolbox"] = ContextVar("calling")


class Toolbox:
    """One run's tools. Only the dispatcher calls them."""

    def __init__(self, targets: Mapping[str, str], calls: Calls) -> None:
        self._targets = targets
        self._calls = calls
        self._tools = {name: describe_tool(name, target) for name, target in targets.items()}
        self._bodies = {name: _start(name, target) for name, target in targets.items()}

    async def list_tools(self) -> list[dict[str, Any]]:
        """The tools as MCP describes them."""
        listed = [tool.to_mcp_tool() for tool in await self._server.list_tools()]
        return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed]

    async def call(self, name: str, arguments: dict[str, object]) -> tuple[ToolOutput, object]:
        """A call's output, and its structured content if it has any. A failure is an output too."""
        if name not in self._tools:
            return ToolOutput.of_text(f"Unknown tool: {name!r}", is_error=True), None
        _calling.set(self)
        try:
            if is_chalks_own(self._bodies[name]):
                # These use nothing of the server, whose way to a tool takes ten times as long.
                result = await self._tools[name].run(arguments)
            else:
                result = await self._server.call_tool(name, arguments)
            content = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        except Exception as error:
            return ToolOutput.of_text(str(error), is_error=True), None
        return ToolOutput(content, result.is_error), result.structured_content

    async def run_body(self, name: str, arguments: dict[str, Any]) -> object:
        """Run a tool's own code, on arguments that fastmcp has checked."""
        try:
            return await self._calls.run(self._bodies[name], arguments)
        except Exception as error:
            raise ToolError(str(error) or type(error).__name__) from None

    @functools.cached_property
    def _server(self) -> FastMCP:
        return FastMCP("chalk", tools=list(self._tools.values()))


@functools.cache
def describe_tool(name: str, target: str) -> FunctionTool:
    """A tool's schema, around a stand-in for its body.

    It holds nothing of a run, so the sandboxes forked from a warm process share the work of making it.
    """
    function, signature = rules.signature_of(rules.load_tool(name, target))

    async def stand_in(**arguments: Any) -> Any:
        return await _calling.get().run_body(name, arguments)

    hints = typing.get_type_hints(function, include_extras=True)
    parameters = [each.replace(annotation=hints[each.name]) for each in signature.parameters.values()]
    stand_in.__name__ = name
    stand_in.__qualname__ = name
    stand_in.__doc__ = function.__doc__
    stand_in.__annotations__ = hints
    vars(stand_in)["__signature__"] = inspect.Signature(parameters, return_annotation=hints["return"])
    return FunctionTool.from_function(stand_in)


def _start(name: str, target: str) -> Callable[..., Any]:
    tool = rules.load_tool(name, target)
    try:
        body: Callable[..., Any] = tool if inspect.isfunction(tool) else tool().__call__
    except Exception as error:
        raise Fault(f"The tool {name!r} could not start: {describe(error)}") from error
    return body

"""A tool as fastmcp describes it and checks its arguments. Importing this takes about half a second."""

from collections.abc import Awaitable, Callable
from typing import Any

from chalk.author import imports
from chalk.author.deferred import made_real
from chalk.author.outline import Outline
from chalk.protocol.errors import message_of
from chalk.protocol.mcp import ToolOutput

imports.import_fastmcp()

from fastmcp import FastMCP  # noqa: E402
from fastmcp.exceptions import ToolError  # noqa: E402
from fastmcp.tools import FunctionTool, ToolResult  # noqa: E402
from mcp_types import CallToolResult  # noqa: E402

Body = Callable[[dict[str, Any]], Awaitable[object]]


async def _do_nothing(_: dict[str, Any]) -> object:
    return ToolResult(content="")


class FastMcpTool:
    def __init__(self, outline: Outline, body: Body = _do_nothing) -> None:
        self._body = body
        self._tool = FunctionTool.from_function(outline.around(self._run, ToolResult))
        self._server = FastMCP("chalk", tools=[self._tool])

    @property
    def function(self) -> Any:
        """What pydantic checks the arguments against."""
        return self._tool.fn

    async def listing(self) -> dict[str, Any]:
        (tool,) = await self._server.list_tools()
        return _as_json(tool.to_mcp_tool())

    async def call(self, arguments: dict[str, object]) -> tuple[ToolOutput, object]:
        return self.output_of(await self._server.call_tool(self._tool.name, arguments))

    def output_of(self, returned: object) -> tuple[ToolOutput, object]:
        """The output of whatever a tool has returned, and its structured content."""
        result = self._tool.convert_result(made_real(returned))
        return ToolOutput([_as_json(block) for block in result.content], result.is_error), result.structured_content

    async def _run(self, arguments: dict[str, Any]) -> object:
        try:
            returned = await self._body(arguments)
        except Exception as error:
            raise ToolError(message_of(error)) from None
        return result_of(returned) if isinstance(returned, ToolOutput) else made_real(returned)


def result_of(output: ToolOutput, structured: object = None) -> ToolResult:
    result = {"content": output.content, "isError": output.is_error, "structuredContent": structured}
    return ToolResult.from_mcp_result(CallToolResult.model_validate(result))


def _as_json(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))

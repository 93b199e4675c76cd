"""An open run as an MCP server: the task's tools, and two more that stand for the prompt and the answer."""

import asyncio
import os
from typing import Any, TextIO

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from chalk.sdk import NextStep, OpenRun, Result, UsageError, to_json
from chalk_serve.protocol import Json

INSTRUCTIONS = "get_instructions"
FINISH = "finish_step"
_OWN_TOOLS: list[Json] = [
    {
        "name": INSTRUCTIONS,
        "description": "Read what the current step of the task asks of you. Call this first.",
        "inputSchema": {"type": "object", "properties": {}},
    },
    {
        "name": FINISH,
        "description": "Hand in the current step, which cannot be undone. Returns the next step, or the score.",
        "inputSchema": {
            "type": "object",
            "properties": {"answer": {"type": "string", "description": "Your final message for this step."}},
            "additionalProperties": False,
        },
    },
]
# Not the judge's details, which may give the answer away to a client that can start another run.
_SHOWN = ("task", "status", "score", "stop_reason", "dir")


class RunServer:
    def __init__(self, run: OpenRun) -> None:
        taken = {tool["name"] for tool in run.tools} & {INSTRUCTIONS, FINISH}
        if taken:
            raise UsageError(f"The task has a tool named {min(taken)}, as `chalk serve` does. Rename the task's.")
        self._run = run
        self._used = False
        self._grading: asyncio.Task[NextStep | Result] | None = None

    async def serve(self, stdout: TextIO) -> Result | None:
        """Serve until the client leaves, then grade what is left. One that called no tool gets no result."""
        server: Server[Any] = Server(
            "chalk", instructions=self._instructions(), on_list_tools=self._list_tools, on_call_tool=self._call_tool
        )
        output = anyio.wrap_file(os.fdopen(stdout.fileno(), "w", encoding="utf-8", closefd=False))
        try:
            async with stdio_server(stdout=output) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        except* OSError:
            pass  # it left before an answer reached it
        if self._grading:
            await self._grading
        while self._used and not self._run.result:
            await self._run.end_step(stop_reason="disconnected")
        return self._run.result

    def _instructions(self) -> str:
        system = [message["content"] for message in self._run.messages if message["role"] == "system"]
        *_, step = (message["content"] for message in self._run.messages if message["role"] == "user")
        return "\n\n".join([*system, step, f"Work through this server's tools, then call {FINISH}."])

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        # A result is cut to its first content block, so no output schema holds for it.
        tools = [{key: tool[key] for key in tool.keys() - {"outputSchema"}} for tool in self._run.tools + _OWN_TOOLS]
        return types.ListToolsResult.model_validate({"tools": tools})

    async def _call_tool(self, _: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in {tool["name"] for tool in self._run.tools + _OWN_TOOLS}:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {call.name}")
        self._used = True
        arguments = call.arguments or {}
        if call.name == FINISH or (call.name == INSTRUCTIONS and self._grading):
            return await self._finish(arguments)
        if self._run.result:
            return _text("The run is over.", is_error=True)
        if call.name == INSTRUCTIONS:
            return _text(self._instructions())
        output = await self._run.call(call.name, arguments)
        if output.is_error and self._run.stopped:
            return _text(f"The step is over. Call {FINISH} to go on.", is_error=True)
        return types.CallToolResult.model_validate({"content": output.content, "isError": output.is_error})

    async def _finish(self, arguments: Json) -> types.CallToolResult:
        # A slip here would cost the step, so it is refused while it can still be put right.
        answer = arguments.get("answer", "")
        if arguments.keys() - {"answer"} or not isinstance(answer, str):
            return _text(f"{FINISH} takes one argument, `answer`, which is a string.", is_error=True)
        # A client that gives up waiting and asks again means the same step, and must not hand in the next unseen.
        grading = self._grading = self._grading or asyncio.create_task(self._run.end_step(answer))
        outcome = await asyncio.shield(grading)
        self._grading = None
        if isinstance(outcome, NextStep):
            text = f"Step {outcome.number}:\n\n{outcome.instructions}"
            return _text(text, structured_content={"step": outcome.number, "instructions": outcome.instructions})
        shown = {name: getattr(outcome, name) for name in _SHOWN}
        return _text(to_json(shown), structured_content=shown, is_error=outcome.score is None)


def _text(text: str, **more: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], **more)

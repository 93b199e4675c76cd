"""The MCP server: a task's tools, served by fastmcp to the host and to a CLI agent in the sandbox."""

import asyncio
import functools
import inspect
import json
import logging
import os
import socket
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from chalk.author import imports, rules
from chalk.proctor.calls import Calls
from chalk.proctor.student import seat
from chalk.protocol.channel import MAX_CONNECTIONS, MAX_MESSAGE, Stream
from chalk.protocol.errors import Fault, describe

os.environ["PY_KEY_VALUE_DISABLE_BEARTYPE"] = "true"  # type checks of fastmcp's own calls, which take 70 ms to set up
with imports.building_models_late():
    import anyio
    import mcp_types
    from fastmcp import FastMCP
    from fastmcp.exceptions import ToolError
    from fastmcp.tools import FunctionTool
    from mcp.shared.message import SessionMessage

# A tool's error is the model's to read. fastmcp would also spend 50 ms drawing its traceback.
logging.getLogger("fastmcp").setLevel(logging.CRITICAL)


class ToolServer:
    """One run's tools. There is one at a time in a process."""

    current: "ToolServer"

    def __init__(self, targets: Mapping[str, str], calls: Calls) -> None:
        self._calls = calls
        self._tools = {name: describe_tool(name, target) for name, target in targets.items()}
        self._bodies = {name: _start(name, target) for name, target in targets.items()}
        self._serving: list[asyncio.Task[None]] = []
        ToolServer.current = self

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if seat.turn_is_over:
            raise ToolError("The step is over.")
        try:
            return await self._calls.run(self._bodies[name], arguments)
        except Exception as error:
            raise ToolError(str(error) or type(error).__name__) from None

    def _server(self, names: Iterable[str]) -> FastMCP:
        return FastMCP("chalk", tools=[self._tools[name] for name in names])

    async def serve(self, stream: Stream) -> None:
        """Speak MCP on `stream`, one JSON-RPC message to a message."""
        server = self._server(self._tools)
        transport: Any = _Transport(stream)
        # fastmcp has no public way to serve on a transport of one's own.
        async with server._lifespan_manager():
            low_level = server._mcp_server
            await low_level.run(transport, transport, low_level.create_initialization_options())

    async def serve_http(self, names: list[str]) -> str:
        """Serve the tools in `names` on a loopback port, and return the URL once it answers."""
        import uvicorn
        from uvicorn.protocols.http.h11_impl import H11Protocol

        class Capped(H11Protocol):
            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                if len(self.connections) > MAX_CONNECTIONS:
                    transport.abort()

        listener = socket.create_server(("127.0.0.1", 0))
        app = self._server(names).http_app(
            path="/mcp",
            stateless_http=True,
            json_response=True,
            host_origin_protection=True,
            max_request_body_size=MAX_MESSAGE,
        )
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, http=Capped, ws="none"))
        self._serving.append(asyncio.create_task(server.serve([listener])))
        while not server.started:
            if self._serving[-1].done():
                raise Fault("The MCP server could not start on a loopback port.")
            await asyncio.sleep(0.001)
        return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"


@functools.cache
def describe_tool(name: str, target: str) -> FunctionTool:
    """A tool's schema, around a stand-in for its body.

    It holds nothing of a run, so the sandboxes forked from a warm process share the work of making it.
    """
    function, signature = rules.signature_of(rules.load_tool(name, target))

    async def stand_in(**arguments: Any) -> Any:
        return await ToolServer.current.call(name, arguments)

    stand_in.__name__ = stand_in.__qualname__ = name
    stand_in.__doc__ = function.__doc__
    hints = stand_in.__annotations__ = typing.get_type_hints(function, include_extras=True)
    parameters = [each.replace(annotation=hints[each.name]) for each in signature.parameters.values()]
    vars(stand_in)["__signature__"] = inspect.Signature(parameters, return_annotation=hints["return"])
    return FunctionTool.from_function(stand_in)


def _start(name: str, target: str) -> Callable[..., Any]:
    tool = rules.load_tool(name, target)
    try:
        body: Callable[..., Any] = tool if inspect.isfunction(tool) else tool().__call__
    except Exception as error:
        raise Fault(f"The tool {name!r} could not start: {describe(error)}") from error
    return body


class _Transport:
    """A stream of the channel, as the pair of message streams that the MCP SDK serves."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    async def receive(self) -> SessionMessage:
        while (raw := await self._stream.receive()) is not None:
            try:
                return SessionMessage(mcp_types.jsonrpc_message_adapter.validate_json(raw, by_name=False))
            except ValueError:
                await self._refuse(json.loads(raw).get("id"), "The arguments are nested too deeply.")
        raise anyio.EndOfStream

    async def send(self, item: SessionMessage) -> None:
        try:
            await self._stream.send(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())
        except (ValueError, Fault) as error:
            await self._refuse(getattr(item.message, "id", None), f"The result cannot be sent: {error}")

    async def _refuse(self, request: object, reason: str) -> None:
        error = {"code": mcp_types.INTERNAL_ERROR, "message": reason}
        await self._stream.send_json({"jsonrpc": "2.0", "id": request, "error": error})

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    def __aiter__(self) -> "_Transport":
        return self

    async def __aenter__(self) -> "_Transport":
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def aclose(self) -> None:
        pass

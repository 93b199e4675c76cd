"""MCP on a stream of the channel, one JSON-RPC message to a message. Its only client is the host."""

import asyncio
import json
from typing import Any

from chalk.proctor.dispatcher import Dispatcher
from chalk.protocol.channel import Stream
from chalk.protocol.errors import Fault, describe
from chalk.protocol.mcp import PROTOCOL_VERSION

_METHOD_NOT_FOUND = -32601
_INTERNAL_ERROR = -32603
_GREETING = {
    "protocolVersion": PROTOCOL_VERSION,
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "chalk", "version": "1"},
}


async def serve(dispatcher: Dispatcher, stream: Stream) -> None:
    under_way: dict[object, asyncio.Task[None]] = {}

    def start(request: dict[str, Any]) -> None:
        task = asyncio.create_task(_answer(dispatcher, stream, request))
        under_way[request["id"]] = task
        task.add_done_callback(lambda _: under_way.pop(request["id"]))

    async for raw in stream:
        message = json.loads(raw)
        if "id" in message:
            start(message)
        elif message["method"] == "notifications/cancelled" and message["params"]["requestId"] in under_way:
            under_way[message["params"]["requestId"]].cancel()


async def _answer(dispatcher: Dispatcher, stream: Stream, request: dict[str, Any]) -> None:
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    try:
        outcome = await _outcome_of(dispatcher, request["method"], request["params"])
        await stream.send(json.dumps(reply | outcome, ensure_ascii=False).encode())
    except (ValueError, RecursionError, Fault) as error:
        if not stream.closed.is_set():
            await stream.send_json(reply | _error(_INTERNAL_ERROR, f"The result cannot be sent: {describe(error)}"))


async def _outcome_of(dispatcher: Dispatcher, method: str, params: dict[str, Any]) -> dict[str, object]:
    match method:
        case "initialize":
            return {"result": _GREETING}
        case "tools/list":
            return {"result": {"tools": await dispatcher.toolbox.list_tools()}}
        case "tools/call":
            output, _ = await dispatcher.call(params["name"], params["arguments"], is_counted=True)
            return {"result": {"content": output.content, "isError": output.is_error}}
    return _error(_METHOD_NOT_FOUND, f"Unknown method {method!r}")


def _error(code: int, message: str) -> dict[str, object]:
    return {"error": {"code": code, "message": message}}

"""OpenEnv's `POST /mcp`, through which its `MCPToolClient` makes a session and calls tools."""

import asyncio
from typing import Any

from aiohttp import web

from chalk_serve.messages import CallTool, Rpc, parse
from chalk_serve.refusals import Refusal, as_refusal
from chalk_serve.sessions import Session, Sessions
from chalk_serve.wire import Code

_SERVER_ERROR = -32000
_JSON_RPC_CODES = {Code.INVALID_JSON: -32700, Code.UNKNOWN_TYPE: -32601, Code.VALIDATION_ERROR: -32602}


async def serve_rpc(sessions: Sessions, request: web.Request) -> web.Response:
    body = await request.read()
    reply: dict[str, Any] = {"jsonrpc": "2.0", "id": None}
    try:
        call = parse(Rpc, body)
        reply["id"] = call.id
        reply["result"] = await _result_of(sessions, call)
    except Exception as error:
        refusal = as_refusal(error)
        reply["error"] = {"code": _JSON_RPC_CODES.get(refusal.code, _SERVER_ERROR), "message": str(refusal)}
    return web.json_response(reply)


async def _result_of(sessions: Sessions, call: Rpc) -> dict[str, Any]:
    id = call.params.session_id
    match call.method:
        case "openenv/session/create":
            return {"session_id": sessions.create().id}
        case "openenv/session/close":
            await sessions.find(id).close()
            return {"session_id": id, "closed": True}
        case "tools/list":
            return {"tools": sessions.find(id).episodes.run.tools}
        case "tools/call":
            action = CallTool(type="call_tool", tool_name=call.params.name, arguments=call.params.arguments)
            return await _call_tool(sessions.find(id), action)
    raise Refusal(f"Unknown method {call.method!r}.", Code.UNKNOWN_TYPE)


async def _call_tool(session: Session, action: CallTool) -> dict[str, Any]:
    calling = session.start(session.episodes.call_tool(action))
    await asyncio.wait([calling])
    if calling.cancelled():
        raise Refusal(session.farewell, Code.SESSION_ERROR)
    return calling.result()

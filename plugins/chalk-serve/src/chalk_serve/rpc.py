"""OpenEnv's `POST /mcp`, through which its `MCPToolClient` makes a session and calls tools."""

import asyncio

from aiohttp import web

from chalk_serve.errors import RequestError, as_request_error
from chalk_serve.messages import CallToolAction, Rpc, parse
from chalk_serve.protocol import Code, Json
from chalk_serve.sessions import Session, Sessions

_SERVER_ERROR = -32000
_JSON_RPC_CODES = {Code.INVALID_JSON: -32700, Code.UNKNOWN_TYPE: -32601, Code.VALIDATION_ERROR: -32602}


async def serve_rpc(sessions: Sessions, request: web.Request) -> web.Response:
    body = await request.read()
    reply: Json = {"jsonrpc": "2.0", "id": None}
    try:
        call = parse(Rpc, body)
        reply["id"] = call.id
        reply["result"] = await _result_of(sessions, call)
    except Exception as error:
        failure = as_request_error(error)
        reply["error"] = {"code": _JSON_RPC_CODES.get(failure.code, _SERVER_ERROR), "message": str(failure)}
    return web.json_response(reply)


async def _result_of(sessions: Sessions, call: Rpc) -> Json:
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
            action = CallToolAction(type="call_tool", tool_name=call.params.name, arguments=call.params.arguments)
            return await _call_tool(sessions.find(id), action)
    raise RequestError(f"Unknown method {call.method!r}.", Code.UNKNOWN_TYPE)


async def _call_tool(session: Session, action: CallToolAction) -> Json:
    calling = session.start(session.episodes.call_tool(action))
    await asyncio.wait([calling])
    if calling.cancelled():
        raise RequestError(session.end_reason, Code.SESSION_ERROR)
    return calling.result()

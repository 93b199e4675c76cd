"""OpenEnv's `/ws`: one connection is one session, which ends with it.

OpenEnv's messages are answered in order. Chalk's client gives each an `id` too. Those are answered when they are ready,
and can be cancelled, so that calls overlap as they do in a local run.
"""

import asyncio
import contextlib
import json
from typing import Any

from aiohttp import WSMsgType, web

from chalk_serve.messages import Message, parse
from chalk_serve.refusals import Refusal, as_refusal
from chalk_serve.sessions import Session, Sessions
from chalk_serve.wire import MAX_PENDING_REQUESTS, MAX_REQUEST_BYTES, Code

_FAREWELL_SECONDS = 1


async def serve_websocket(sessions: Sessions, request: web.Request) -> web.WebSocketResponse:
    # A client's close is answered only once its place is free, so that it can open another run at once.
    socket = web.WebSocketResponse(autoclose=False, compress=False, max_msg_size=MAX_REQUEST_BYTES)
    await socket.prepare(request)
    farewell = None
    try:
        await _Connection(socket, _session_for(sessions, request)).serve()
    except Refusal as refusal:
        farewell = _error(refusal)
    try:
        async with asyncio.timeout(_FAREWELL_SECONDS):
            if farewell:
                await socket.send_json(farewell)
            await socket.close()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return socket


def _session_for(sessions: Sessions, request: web.Request) -> Session:
    """A new session, or the one that the client made through `/mcp`."""
    id = request.query.get("session_id")
    session = sessions.find(id) if id else sessions.create()
    if session.has_websocket:
        raise Refusal("The session has a WebSocket already.", Code.SESSION_ERROR)
    session.has_websocket = True
    return session


class _Connection:
    def __init__(self, socket: web.WebSocketResponse, session: Session) -> None:
        self._socket = socket
        self._session = session
        self._in_order = asyncio.Lock()
        self._answering: set[asyncio.Task[None]] = set()
        self._by_id: dict[int, asyncio.Task[Any]] = {}

    async def serve(self) -> None:
        """Until the client leaves. If it is the server that ends the session, a `Refusal` says why."""
        reading = asyncio.create_task(self._read())
        try:
            await asyncio.wait([reading, self._session.life], return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():
                raise Refusal(self._session.farewell, Code.SESSION_ERROR)
            reading.result()
        finally:
            for task in (reading, *self._answering):
                task.cancel()
            await self._session.close()

    async def _read(self) -> None:
        """It reads on during a long request, to see at once when the client goes."""
        async for frame in self._socket:
            if frame.type is WSMsgType.ERROR:
                return
            if len(self._answering) >= MAX_PENDING_REQUESTS:
                raise Refusal(f"Over {MAX_PENDING_REQUESTS} requests awaited their answers.", Code.CAPACITY_REACHED)
            message = _parsed(frame.data)
            if isinstance(message, Message) and message.type == "close":
                return
            task = asyncio.create_task(self._answer(message))
            self._answering.add(task)
            task.add_done_callback(self._answering.remove)

    async def _answer(self, message: Message | Refusal) -> None:
        if isinstance(message, Refusal) or message.id is None:
            async with self._in_order:
                await self._send(await self._reply_to(message))
        elif message.type == "cancel":
            if message.id in self._by_id:
                self._by_id[message.id].cancel()
        else:
            await self._answer_by_id(message, message.id)

    async def _answer_by_id(self, message: Message, id: int) -> None:
        self._by_id[id] = asyncio.create_task(self._reply_to(message))
        try:
            reply = await self._by_id[id]
        finally:
            self._by_id.pop(id, None)
        await self._send(reply | {"id": id})

    async def _reply_to(self, message: Message | Refusal) -> dict[str, Any]:
        if isinstance(message, Refusal):
            return _error(message)
        try:
            return await self._session.start(self._session.episodes.answer(message))
        except Exception as error:
            return _error(as_refusal(error))

    async def _send(self, reply: dict[str, Any]) -> None:
        with contextlib.suppress(ConnectionError):
            await self._socket.send_str(json.dumps(reply))


def _parsed(text: str | bytes) -> Message | Refusal:
    try:
        return parse(Message, text)
    except Exception as error:
        return as_refusal(error)


def _error(refusal: Refusal) -> dict[str, Any]:
    return {"type": "error", "data": refusal.as_json()}

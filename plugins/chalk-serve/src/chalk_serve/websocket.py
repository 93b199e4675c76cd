"""OpenEnv's `/ws`: one connection is one session, which ends with it.

OpenEnv's messages are answered in order. Chalk's client gives each an `id` too. Those are answered when they are ready,
and can be cancelled, so that calls overlap as they do in a local run.
"""

import asyncio
import contextlib
import json

from aiohttp import WSMsgType, web

from chalk_serve.errors import RequestError, as_request_error
from chalk_serve.messages import ClientMessage, parse
from chalk_serve.protocol import MAX_PENDING_REQUESTS, MAX_REQUEST_BYTES, Code, Json
from chalk_serve.sessions import Session, Sessions

_CLOSE_SECONDS = 1


async def serve_websocket(sessions: Sessions, request: web.Request) -> web.WebSocketResponse:
    # A client's close is answered only once its place is free, so that it can open another run at once.
    socket = web.WebSocketResponse(autoclose=False, compress=False, max_msg_size=MAX_REQUEST_BYTES)
    await socket.prepare(request)
    last_error = None
    try:
        await _ClientConnection(socket, _session_for(sessions, request)).serve()
    except RequestError as failure:
        last_error = _error(failure)
    try:
        async with asyncio.timeout(_CLOSE_SECONDS):
            if last_error:
                await socket.send_json(last_error)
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
        raise RequestError("The session has a WebSocket already.", Code.SESSION_ERROR)
    session.has_websocket = True
    return session


class _ClientConnection:
    def __init__(self, socket: web.WebSocketResponse, session: Session) -> None:
        self._socket = socket
        self._session = session
        self._in_order = asyncio.Lock()
        self._answering: set[asyncio.Task[None]] = set()
        self._by_id: dict[int, asyncio.Task[Json]] = {}

    async def serve(self) -> None:
        """Until the client leaves. If it is the server that ends the session, a `RequestError` says why."""
        reading = asyncio.create_task(self._read())
        try:
            await asyncio.wait([reading, self._session.lifetime], return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():
                raise RequestError(self._session.end_reason, Code.SESSION_ERROR)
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
                raise RequestError(
                    f"Over {MAX_PENDING_REQUESTS} requests awaited their answers.", Code.CAPACITY_REACHED
                )
            message = _parsed(frame.data)
            if isinstance(message, ClientMessage) and message.type == "close":
                return
            task = asyncio.create_task(self._answer(message))
            self._answering.add(task)
            task.add_done_callback(self._answering.remove)

    async def _answer(self, message: ClientMessage | RequestError) -> None:
        if isinstance(message, RequestError) or message.id is None:
            async with self._in_order:
                await self._send(await self._reply_to(message))
        elif message.type == "cancel":
            if message.id in self._by_id:
                self._by_id[message.id].cancel()
        else:
            await self._answer_by_id(message, message.id)

    async def _answer_by_id(self, message: ClientMessage, id: int) -> None:
        self._by_id[id] = asyncio.create_task(self._reply_to(message))
        try:
            reply = await self._by_id[id]
        finally:
            self._by_id.pop(id, None)
        await self._send(reply | {"id": id})

    async def _reply_to(self, message: ClientMessage | RequestError) -> Json:
        if isinstance(message, RequestError):
            return _error(message)
        try:
            return await self._session.start(self._session.episodes.answer(message))
        except Exception as error:
            return _error(as_request_error(error))

    async def _send(self, reply: Json) -> None:
        with contextlib.suppress(ConnectionError):
            await self._socket.send_str(json.dumps(reply))


def _parsed(text: str | bytes) -> ClientMessage | RequestError:
    try:
        return parse(ClientMessage, text)
    except Exception as error:
        return as_request_error(error)


def _error(failure: RequestError) -> Json:
    return {"type": "error", "data": failure.as_json()}

"""Requests and their answers on one WebSocket."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Callable, Iterable, Mapping

import aiohttp

from chalk.sdk import ChalkError, Fault, UsageError, is_shallow
from chalk_serve.protocol import MAX_PENDING_REQUESTS, MAX_REQUEST_BYTES, Code, Json


class Unsendable(UsageError):
    """The request was not sent."""


class ConnectionLost(Fault):
    """The connection has ended, and with it the run."""


class ServerConnection:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.on_answer: Callable[[Json], None] = lambda _: None
        """It gets the `data` of every answer, in the server's order, even one that nobody awaits any more."""
        self.lost: ConnectionLost | None = None
        self._socket = socket
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json | None]] = {}
        # The other half is left for requests that were cancelled here, and that the server has yet to drop.
        self._places = asyncio.Semaphore(MAX_PENDING_REQUESTS // 2)
        self._reading = asyncio.create_task(self._read())

    async def ask(self, type: str, data: Json, *, can_cancel: bool = False) -> Json:
        """The `data` of the answer. The end of a run is an answer too, and any other error is raised."""
        id = next(self._ids)
        text = _encode({"type": type, "data": data, "id": id})
        async with self._places:
            if self.lost:
                raise self.lost
            self._waiting[id] = asyncio.get_running_loop().create_future()
            try:
                await self._send(text)
                answer = await self._waiting[id]
            except asyncio.CancelledError:
                if can_cancel:
                    await self._send(_encode({"type": "cancel", "data": {}, "id": id}))
                raise
            finally:
                del self._waiting[id]
        if answer is None:
            assert self.lost
            raise self.lost
        answered: Json = answer["data"]
        if answer["type"] == "error" and answered["code"] not in (Code.NO_SCORE, Code.RUN_OVER):
            raise _error_for(answered)
        return answered

    async def close(self) -> None:
        """The server closes the connection once it has removed the sandbox."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(30):
                    await self._send(_encode({"type": "close", "data": {}}))
                    await self._reading
        finally:
            self._reading.cancel()

    async def _send(self, text: str) -> None:
        with contextlib.suppress(ConnectionError):  # The reader finds out too, and tells whoever waits.
            await self._socket.send_str(text)

    async def _read(self) -> None:
        reason = "The connection to the server ended."
        try:
            async for frame in self._socket:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    break
                answer = json.loads(frame.data)
                if "id" not in answer:  # It is about the whole session.
                    reason = answer["data"]["message"]
                    break
                self.on_answer(answer["data"])
                waiting = self._waiting.get(answer["id"])
                if waiting and not waiting.done():
                    waiting.set_result(answer)
        except (ValueError, KeyError, TypeError):
            reason = "The server does not answer as `chalk serve --http` does."
        finally:
            self.lost = ConnectionLost(reason)
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_result(None)


def _encode(message: Json) -> str:
    try:
        text = json.dumps(message, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise Unsendable(f"The request cannot be written as JSON: {error}.") from None
    if not is_shallow(message["data"].get("arguments")):  # The server's parser might give up, and the run with it.
        raise Unsendable("The arguments are nested too deeply.")
    if len(text) >= MAX_REQUEST_BYTES:
        raise Unsendable(f"The request is over the server's limit of {MAX_REQUEST_BYTES >> 20} MiB.")
    return text


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):  # An array or a tensor, or one of their numbers.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _error_for(error: Json) -> ChalkError:
    if error["code"] == Code.VALIDATION_ERROR:
        return UsageError(error["message"])
    return Fault(error["message"])

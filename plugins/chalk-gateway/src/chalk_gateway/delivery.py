"""Hands an answer to a program in the sandbox, once it is known to be whole.

What has been passed on cannot be taken back, so a stream that broke off could not be asked for again. Until its end
the client therefore gets only the opening event, which holds none of the answer, and comments to keep it waiting.
"""

import asyncio
import contextlib
import json
import re
from collections.abc import Mapping

from aiohttp import web

from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.tries import ModelAnswer

_KEEP_ALIVE_S = 1
_OPENING = re.compile(rb"event: ?(message_start|response\.created)\r?\ndata:[^\n]*\n\r?\n")
_OPENING_WITHIN = 1 << 20


class Delivery:
    def __init__(self, http: web.BaseRequest) -> None:
        self._http = http
        self._response = web.StreamResponse()
        self._stream_headers: Mapping[str, str] | None = None
        self._has_opened = False
        self._held: bytes | bytearray = b""

    @property
    def size(self) -> int:
        return len(self._held)

    async def progress(self, headers: Mapping[str, str], so_far: bytearray) -> None:
        self._held = so_far
        if "event-stream" not in headers["content-type"]:
            return
        self._stream_headers = headers
        if self._response.prepared:
            return
        opening = _OPENING.match(so_far, endpos=_OPENING_WITHIN)
        if opening:
            self._has_opened = True
            await self._write(headers, bytes(opening[0]))

    async def wait_for(self, call: asyncio.Task[ModelAnswer]) -> ModelAnswer:
        while not call.done():
            await asyncio.wait([call], timeout=_KEEP_ALIVE_S)
            if self._stream_headers and not call.done():
                await self._write(self._stream_headers, b": waiting\n\n")
        return call.result()

    async def give(self, headers: Mapping[str, str], body: bytes) -> web.StreamResponse:
        self._held = body
        opening = _OPENING.match(body)
        if opening and self._has_opened:  # The client has that event already.
            body = body[opening.end() :]
        await self._write(headers, body)
        return self._response

    async def refuse(self, error: ModelCallError) -> web.StreamResponse:
        if error.within_stream and self._stream_headers:
            return await self.give(self._stream_headers, bytes(self._held))
        if not self._response.prepared:
            return response_for(error)
        event = {"type": "error", "error": {"type": "api_error", "message": str(error)}}
        await self._write({}, f"event: error\ndata: {json.dumps(event)}\n\n".encode())
        if self._http.transport:
            self._http.transport.close()  # with no last chunk, so that the client sees that the answer is cut short
        return self._response

    async def _write(self, headers: Mapping[str, str], data: bytes) -> None:
        # The answer is read to its end whether or not anyone listens, as its last event holds the usage.
        with contextlib.suppress(ConnectionError):
            if not self._response.prepared:
                self._response.headers.update(headers)
                await self._response.prepare(self._http)
            await self._response.write(data)


def response_for(error: ModelCallError) -> web.Response:
    if error.status is None:
        error = ModelCallError.saying(502, f"The model API failed: {error}.")
    return web.Response(status=error.status or 502, body=error.text.encode(), headers=error.headers)

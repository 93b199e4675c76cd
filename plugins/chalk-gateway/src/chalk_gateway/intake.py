"""Reads requests from a sandbox, within a limit on the memory that they take on the host."""

import asyncio
import json

from aiohttp import ClientError, web
from aiohttp.http import HttpProcessingError

from chalk.sdk import is_shallow
from chalk_gateway.models.apis import Json
from chalk_gateway.models.failures import ModelCallError

MAX_BYTES = 32 << 20
"""Of one request, which is the Messages API's own limit, and of all that one run has open."""
_MAX_VALUES = 1_000_000  # parsed, each takes the host many times its size
_BYTES_FOR_A_VALUE = MAX_BYTES // _MAX_VALUES


class Intake:
    """A request that does not fit beside the others waits unread, and so takes none of the host's memory."""

    def __init__(self) -> None:
        self._held: dict[int, int] = {}
        self._released = asyncio.Event()
        self._reading_unsized = asyncio.Lock()

    async def read(self, http: web.BaseRequest) -> bytearray:
        """The request's body, which counts against the limit until `release`."""
        if http.content_length is None:
            # Its size is known only once it has been read, so one such request at a time is read beyond the limit.
            async with self._reading_unsized:
                body = await _body_of(http)
                await self._hold(http, len(body))
            return body
        if http.content_length > MAX_BYTES:
            raise _too_large()
        await self._hold(http, http.content_length)
        return await _body_of(http)

    async def read_json(self, http: web.BaseRequest) -> Json:
        raw = await self.read(http)
        values = sum(map(raw.count, (b",", b"[", b"{")))
        if values > _MAX_VALUES:
            raise ModelCallError.saying(413, f"The request is over the limit of {_MAX_VALUES} commas and brackets.")
        # Waiting for more memory here could leave two requests each waiting for the other, so this one is refused.
        weight = max(len(raw), values * _BYTES_FOR_A_VALUE)
        self._held[id(http)] = weight
        if sum(self._held.values()) > 2 * MAX_BYTES:
            raise ModelCallError.saying(413, "The run's open requests have too many commas and brackets between them.")
        try:
            text = raw.decode("utf-8-sig")
            del raw  # so that there are never three copies
            body = json.loads(text, parse_constant=int)  # NaN is not JSON, and `int` refuses it
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise ModelCallError.saying(400, "The request must be an uncompressed JSON object.")
        # JSON that could only just be read might not be written again, and that error would count as the host's.
        if not is_shallow(body):
            raise ModelCallError.saying(400, "The request is nested too deeply.")
        return body

    def release(self, http: web.BaseRequest) -> None:
        self._held.pop(id(http), None)
        self._released.set()

    async def _hold(self, http: web.BaseRequest, size: int) -> None:
        while sum(self._held.values()) + size > MAX_BYTES:
            self._released.clear()
            await self._released.wait()
            if http.transport is None:
                raise ModelCallError.saying(400, "The request was given up while it waited.")
        self._held[id(http)] = size


async def _body_of(http: web.BaseRequest) -> bytearray:
    if http.headers.get("expect", "").lower() == "100-continue" and http.transport:
        http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    try:
        async for chunk in http.content.iter_any():
            body += chunk
            if len(body) > MAX_BYTES:
                raise _too_large()
    except (ConnectionError, ClientError, web.RequestPayloadError, HttpProcessingError):
        raise ModelCallError.saying(400, "The request broke off.") from None
    return body


def _too_large() -> ModelCallError:
    return ModelCallError.saying(413, f"The request is over the limit of {MAX_BYTES >> 20} MiB.")

"""The port that programs in the sandbox use as their model API and their telemetry collector."""

import asyncio
import contextlib
import json
import logging
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING

from aiohttp import web

from chalk.sdk import Desk, Fault, Stop, UsageError
from chalk_gateway.models.calls import Models
from chalk_gateway.models.failures import Refusal
from chalk_gateway.models.requests import PATHS, Request

if TYPE_CHECKING:
    from chalk_gateway.service import Gateway
    from chalk_gateway.telemetry import Relay

_MAX_BODY = 32 << 20  # the Messages API's own limit
_MAX_VALUES = 1_000_000  # parsed, each takes the host many times its size
_MAX_HELD = 4 * _MAX_BODY

# A student's malformed request must not print on the user's terminal.
_silent = logging.Logger(__name__, logging.CRITICAL)


class Server:
    def __init__(self, desk: Desk, models: Models, gateway: "Gateway") -> None:
        self._desk, self._models, self._gateway = desk, models, gateway
        self._server = web.Server(self._handle, access_log=None, logger=_silent, auto_decompress=False)
        self._relay: Relay | None = None
        self._held = 0

    async def accept(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(self._server, connection)

    async def close(self) -> None:
        if self._relay:
            await self._relay.close()
        for connection in self._server.connections:
            connection.force_close()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        body = bytearray()
        try:
            if http.method != "POST" or not (http.path in PATHS or http.path.startswith("/otel/")):
                raise Refusal.saying(404, f"Chalk's gateway takes only POST to {', '.join(PATHS)}.")
            if http.headers.get("expect", "").lower() == "100-continue" and http.transport:
                http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            async for chunk in http.content.iter_any():
                body += chunk
                self._held += len(chunk)
                if len(body) > _MAX_BODY or self._held > _MAX_HELD:
                    raise Refusal.saying(413, f"The request is over the limit of {_MAX_BODY >> 20} MiB.")
            return await (self._call(http, body) if http.path in PATHS else self._export(http, bytes(body)))
        except Refusal as refusal:
            return _response(refusal)
        finally:
            self._held -= len(body)

    async def _call(self, http: web.BaseRequest, raw: bytearray) -> web.StreamResponse:
        self._gateway.requests += 1
        if sum(map(raw.count, (b",", b"[", b"{"))) > _MAX_VALUES:
            raise Refusal.saying(413, f"The request is over the limit of {_MAX_VALUES} commas and brackets.")
        try:
            body = json.loads(raw, parse_constant=int)  # NaN is not JSON, and `int` refuses it
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal.saying(400, "The request must be an uncompressed JSON object.")
        query = "?beta=true" if http.query_string == "beta=true" else ""
        request = Request(http.path, body, http.headers, "sandbox", query)
        try:
            request.check(provider_tools=self._gateway.provider_tools)
        except Refusal as error:
            raise self._models.note("sandbox", error) from None
        response = web.StreamResponse()

        async def pass_on(headers: Mapping[str, str], chunk: bytes) -> None:
            # The answer is read to its end whether or not anyone listens, as its last event holds the usage.
            with contextlib.suppress(ConnectionError):
                if not response.prepared:
                    response.headers.update(headers)
                    await response.prepare(http)
                await response.write(chunk)

        self._gateway.in_flight += 1
        try:
            answer = await self._models.call(request, pass_on)
            if answer.body:
                await pass_on(answer.headers, answer.body)
            return response
        except Refusal as error:
            refusal = error
        except UsageError as error:
            refusal = Refusal.saying(400, str(error))
        except (Stop, Fault) as cause:
            self._desk.interrupt(cause)
            refusal = Refusal.saying(402, f"Chalk has ended this step: {cause}")
        finally:
            self._gateway.in_flight -= 1
        if not response.prepared:
            raise refusal
        if http.transport:
            http.transport.close()  # with no last chunk, so that the client sees that the answer is cut short
        return response

    async def _export(self, http: web.BaseRequest, body: bytes) -> web.StreamResponse:
        from chalk_gateway.telemetry import Relay

        self._relay = self._relay or Relay(self._desk)
        return web.Response(status=self._relay.export(http.path.rpartition("/")[2], http.headers, body))


def _response(refusal: Refusal) -> web.Response:
    if refusal.status is None:
        refusal = Refusal.saying(502, f"The model API failed: {refusal}.")
    return web.Response(status=refusal.status or 502, body=refusal.text.encode(), headers=refusal.headers)

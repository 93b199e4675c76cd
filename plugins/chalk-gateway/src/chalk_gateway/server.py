"""The port that programs in the sandbox use as their model API and their telemetry collector."""

import asyncio
import logging
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING

from aiohttp import web

from chalk.sdk import Desk, Fault, Stop
from chalk_gateway.delivery import Delivery, response_for
from chalk_gateway.intake import Intake
from chalk_gateway.models.calls import Models
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.requests import PATHS, ModelRequest

if TYPE_CHECKING:
    from chalk_gateway.service import Gateway
    from chalk_gateway.telemetry import Relay

_MAX_HELD_ANSWERS = 128 << 20

# A student's malformed request must not print on the user's terminal.
_silent = logging.Logger(__name__, logging.CRITICAL)


class ApiServer:
    def __init__(self, desk: Desk, models: Models, gateway: "Gateway") -> None:
        self._desk = desk
        self._models = models
        self._gateway = gateway
        self._server = web.Server(self._handle, access_log=None, logger=_silent, auto_decompress=False)
        self._intake = Intake()
        self._deliveries: set[Delivery] = set()
        self._relay: Relay | None = None

    async def accept(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(self._server, connection)

    async def close(self) -> None:
        if self._relay:
            await self._relay.close()
        for connection in self._server.connections:
            connection.force_close()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        try:
            if http.method != "POST" or not (http.path in PATHS or http.path.startswith("/otel/")):
                raise ModelCallError.saying(404, f"Chalk's gateway takes only POST to {', '.join(PATHS)}.")
            if http.path in PATHS:
                return await self._serve_model(http)
            return await self._export(http)
        except ModelCallError as error:
            return response_for(error)
        finally:
            self._intake.release(http)

    async def _serve_model(self, http: web.BaseRequest) -> web.StreamResponse:
        self._gateway.requests += 1
        delivery = Delivery(http)
        self._deliveries.add(delivery)
        try:
            return await self._call(await self._request_in(http), delivery)
        except ModelCallError as error:
            return await delivery.refuse(error)
        except Exception as cause:
            # Whatever else went wrong is a limit or the host's failure, such as a full disk. As an ordinary error of
            # the API's, it would leave the student to fail and be graded.
            self._desk.interrupt(cause)
            why = str(cause) if isinstance(cause, Stop | Fault) else "its host has failed."
            return await delivery.refuse(ModelCallError.saying(402, f"Chalk has ended this step: {why}"))
        finally:
            self._deliveries.discard(delivery)

    async def _request_in(self, http: web.BaseRequest) -> ModelRequest:
        body = await self._intake.read_json(http)
        query = "?beta=true" if http.query_string == "beta=true" else ""
        request = ModelRequest(http.path, body, http.headers, "sandbox", query, is_awaited=lambda: bool(http.transport))
        try:
            if request.dialect not in self._gateway.dialects:
                raise ModelCallError.saying(400, f"This run's model is not served in the {request.dialect} API.")
            request.check(provider_tools=self._gateway.provider_tools)
        except ModelCallError as error:
            raise self._models.note("sandbox", error) from None
        return request

    async def _call(self, request: ModelRequest, delivery: Delivery) -> web.StreamResponse:
        async def progress(headers: Mapping[str, str], so_far: bytearray) -> None:
            await delivery.progress(headers, so_far)
            if sum(each.size for each in self._deliveries) > _MAX_HELD_ANSWERS:
                raise ModelCallError.saying(413, f"The run's open answers are over {_MAX_HELD_ANSWERS >> 20} MiB.")

        self._gateway.in_flight += 1
        try:
            answer = await delivery.wait_for(asyncio.create_task(self._models.call(request, progress)))
        finally:
            self._gateway.in_flight -= 1
        return await delivery.give(answer.headers, answer.body)

    async def _export(self, http: web.BaseRequest) -> web.StreamResponse:
        from chalk_gateway.telemetry import Relay

        body = bytes(await self._intake.read(http))
        self._relay = self._relay or Relay(self._desk)
        return web.Response(status=self._relay.export(http.path.rpartition("/")[2], http.headers, body))

"""One sandbox's gateway. Each part is imported, and its port opened, only when the run needs it."""

import contextlib
import functools
import os
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from chalk.sdk import Desk, Identity
from chalk_gateway.models.providers import DIALECTS, split_model
from chalk_gateway.models.upstreams import find_upstream, require_credentials
from chalk_gateway.network.variables import proxy_variables

if TYPE_CHECKING:
    from chalk_gateway.models.calls import Models
    from chalk_gateway.network.access import Access
    from chalk_gateway.roles import RoleModels
    from chalk_gateway.server import ApiServer


class Gateway:
    def __init__(self, desk: Desk, exits: contextlib.AsyncExitStack) -> None:
        self._desk = desk
        self._exits = exits
        self._port: int | None = None
        self.provider_tools: bool = desk.settings.provider_tools or desk.sandbox.spec.identity is Identity.TICKET
        """Whether the student may have the provider reach the web for it."""
        self.dialects: set[str] = set()
        """The APIs that the sandbox is served, which are those whose variables it has been given."""
        self.refused: list[str] = []
        """Each `host:port` that the sandbox has asked for, and has been refused."""
        self.requests = 0
        """How many model requests have come from the sandbox."""
        self.in_flight = 0
        """How many of them are open, waits between tries included."""

    @property
    def answers(self) -> int:
        """How many of the student's calls a model has answered, or begun to answer and then blocked."""
        return self._models.answers

    async def model_env(self, dialect: str) -> dict[str, str]:
        """The variables with which a program in the sandbox calls a model and exports its telemetry."""
        upstream = require_credentials(self._desk.settings, dialect)
        self.dialects.add(dialect)
        self._port = self._port or await self._desk.sandbox.listen(self._accept)
        url = f"http://127.0.0.1:{self._port}"
        env = upstream.placeholders(url)
        if any(name.startswith("OTEL_") for name in os.environ):
            from chalk_gateway.telemetry import sandbox_env

            env |= sandbox_env(f"{url}/otel")
        return env

    async def ask(self, path: str, body: dict[str, Any], headers: Mapping[str, str] = {}) -> tuple[str, bytes]:
        """Call a model for an agent on the host, and return the answer's content type and all its bytes.

        Raises `Stop` at a limit, `Fault` when the API is broken, and `ModelCallError` for what the student provoked.
        """
        from chalk_gateway.models.requests import ModelRequest

        answer = await self._models.call(ModelRequest(path, body, headers, "host"))
        return answer.headers.get("content-type", ""), answer.body

    async def reply_as(self, role: str, messages: list[dict[str, str]], options: dict[str, object]) -> str:
        """Answer a task that asks for another model than the student."""
        return await self._roles.reply(role, messages, options)

    def public_access(self) -> contextlib.AbstractAsyncContextManager[dict[str, str]]:
        """Variables that reach public addresses until the block ends, when their connections are closed too."""
        return self._access.public()

    def narrow_network(self, hosts: Sequence[str]) -> None:
        """Let the student reach only `hosts` until the next call. The caller takes them from `allow`."""
        self._access.narrow(hosts)

    def close_network(self) -> None:
        """Take back what `allow` opened. Connections that are open stay so, as do model calls."""
        self._access.close()

    @functools.cached_property
    def _models(self) -> "Models":
        from chalk_gateway.models.calls import Models

        models = Models(self._desk)
        self._exits.push_async_callback(models.close)
        return models

    @functools.cached_property
    def _roles(self) -> "RoleModels":
        from chalk_gateway.roles import RoleModels

        return RoleModels(self._desk.settings, self._models)

    @functools.cached_property
    def _server(self) -> "ApiServer":
        from chalk_gateway.server import ApiServer

        server = ApiServer(self._desk, self._models, self)
        self._exits.push_async_callback(server.close)
        return server

    @functools.cached_property
    def _access(self) -> "Access":
        from chalk_gateway.network.access import Access

        return Access(self._desk, self.refused)

    async def _accept(self, connection: socket.socket) -> None:
        await self._server.accept(connection)

    async def _accept_for_proxy(self, connection: socket.socket) -> None:
        await self._access.proxy.accept(connection)

    async def _judge(self, **question: Any) -> object:
        from chalk_gateway.judging import grade

        return await grade(self._desk, self._models, **question)

    async def _check_judge(self, model: str | None) -> None:
        from chalk_gateway.judging import choose_model

        choose_model(self._desk.settings, model)

    def _students_dialects(self) -> list[str]:
        """The one that the run's model or its agent names. A program that names neither may use either."""
        agent = self._desk.agent
        if agent is None or not agent.runs_inside:
            return []
        dialect = split_model(self._desk.settings.model or "")[0] or getattr(agent, "api", None)
        return [dialect] if dialect in DIALECTS else list(DIALECTS)

    async def _open(self) -> None:
        desk = self._desk
        settings = desk.settings
        if desk.sandbox.spec.identity is not Identity.TICKET:
            desk.sandbox.offer("model_judge", self._judge)
            desk.sandbox.offer("check_model_judge", self._check_judge)
        env: dict[str, str] = {}
        if desk.sandbox.spec.identity is Identity.TICKET and not settings.allow:
            # This proxy refuses everything, and so a person can be told what was wanted.
            env = proxy_variables(desk.sandbox.spec, await desk.sandbox.listen(self._accept_for_proxy))
        elif settings.network != "none" and (settings.allow or settings.tool_allow):
            await self._access.grant_settings()
        for dialect in self._students_dialects():
            if find_upstream(settings, dialect):
                env |= await self.model_env(dialect)
        if env:
            await desk.sandbox.set_env(env)


@contextlib.asynccontextmanager
async def open_gateway(desk: Desk) -> AsyncIterator[Gateway]:
    async with contextlib.AsyncExitStack() as exits:
        gateway = Gateway(desk, exits)
        await gateway._open()
        yield gateway

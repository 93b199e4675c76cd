"""Who in a sandbox may reach what, and the variables that tell each how."""

import contextlib
import functools
import secrets
from collections.abc import AsyncIterator, Sequence

from chalk.sdk import Desk, Identity, UsageError, certificates
from chalk_gateway import outbound
from chalk_gateway.network.proxy import Grant, Proxy
from chalk_gateway.network.rules import Rules
from chalk_gateway.network.variables import proxy_variables

_CA_BUNDLE = "/tmp/.chalk-ca.pem"


class Access:
    def __init__(self, desk: Desk, refused: list[str]) -> None:
        self._desk = desk
        self.proxy = Proxy(desk, refused)
        self._port: int | None = None
        self._certificates: dict[str, str] = {}

    async def grant_settings(self) -> None:
        """Open what `allow` and `tool_allow` name, for as long as the sandbox lasts."""
        settings = self._desk.settings
        sandbox = self._desk.sandbox
        student = Grant(Rules(settings.allow))
        # Clients keep loopback away from a proxy, so each such port appears inside under its own number.
        for port in sorted(student.rules.loopback_ports()):
            await sandbox.listen(functools.partial(self.proxy.forward, student, port), port=port)
        env = {}
        if settings.allow:
            env = await self._env("", student)
        root = env
        if settings.tool_allow and sandbox.spec.identity is not Identity.TICKET:  # there, all are one user
            if Rules(settings.tool_allow).loopback_ports():
                raise UsageError("The student shares the sandbox's loopback, so a localhost port goes in `allow`.")
            root = await self._env(secrets.token_hex(), Grant(Rules([*settings.allow, *settings.tool_allow])))
        await sandbox.set_env(env, root)

    def narrow(self, hosts: Sequence[str]) -> None:
        """Connections through the proxy are closed, as they may lead where the student can no longer go."""
        student = self.proxy.grants.get("")
        if student:
            student.rules = Rules(list(hosts))
            for connection in student.tasks:
                connection.cancel()

    def close(self) -> None:
        """Refuse every connection from now on."""
        for grant in self.proxy.grants.values():
            grant.rules = Rules([])

    @contextlib.asynccontextmanager
    async def public(self) -> AsyncIterator[dict[str, str]]:
        settings = self._desk.settings
        password = secrets.token_hex()
        # An install is the user's own code, so it also reaches what that may, such as a private mirror.
        grant = Grant(Rules([*settings.allow, *settings.tool_allow, "*"]))
        try:
            yield await self._env(password, grant)
        finally:
            self.proxy.revoke(password)

    async def _env(self, password: str, grant: Grant) -> dict[str, str]:
        self.proxy.grants[password] = grant
        if self._port is None:
            self._port = await self._desk.sandbox.listen(self.proxy.accept)
            files = certificates.named_bundles()
            if files:
                await self._desk.sandbox.write(_CA_BUNDLE, outbound.ca_bundle(files).encode(), root=True)
                self._certificates = dict.fromkeys(certificates.VARIABLES, _CA_BUNDLE)
        return proxy_variables(self._desk.sandbox.spec, self._port, password) | self._certificates

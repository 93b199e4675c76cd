"""An HTTP proxy that connects only where its rules say. It never looks inside a tunnel."""

import asyncio
import base64
import contextlib
import ipaddress
import re
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, urlsplit

import h11

from chalk.sdk import Desk
from chalk_gateway import outbound
from chalk_gateway.network.rules import Rules, normal
from chalk_gateway.network.streams import (
    CONNECT_S,
    Connection,
    Denied,
    ask_for_tunnel,
    connect,
    login,
    next_event,
    open_first,
    open_proxy,
    send_one,
    tunnel,
    until_answered,
)

_MAX_EVENTS = 200
_ONE_HOP = (b"host", b"connection", b"keep-alive", b"upgrade", b"proxy-authorization", b"proxy-connection")


@dataclass
class Grant:
    rules: Rules
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    """One for each of its open connections."""


class Proxy:
    def __init__(self, desk: Desk, refused: list[str]) -> None:
        """Each `host:port` that it refuses is added to `refused`."""
        self._desk = desk
        self._refused = refused
        self._seen: set[tuple[str, int, bool]] = set()
        self._lookups = asyncio.Semaphore(2)  # each holds a thread of the pool that all runs share
        self.grants: dict[str, Grant] = {}
        """By password. The student's has none."""

    def revoke(self, password: str) -> None:
        for task in self.grants.pop(password).tasks:
            task.cancel()

    async def accept(self, accepted: socket.socket) -> None:
        client = await connect(sock=accepted)
        with contextlib.closing(client.writer), contextlib.suppress(OSError, ValueError, h11.ProtocolError):
            parser = h11.Connection(h11.SERVER)
            request = await next_event(parser, client.reader)
            if not isinstance(request, h11.Request):
                return
            try:
                grant = self._grant_for(request)
                task = asyncio.create_task(self._serve(grant, request, parser, client))
                grant.tasks.add(task)
                task.add_done_callback(grant.tasks.discard)
                await _unless_revoked(task)
            except Denied as denied:
                client.writer.write(_denial(denied))

    async def forward(self, grant: Grant, port: int, accepted: socket.socket) -> None:
        """Join a connection to the same port on this machine's loopback."""
        client = await connect(sock=accepted)
        with contextlib.closing(client.writer), contextlib.suppress(OSError, Denied):
            async with self._connect(grant.rules, "localhost", port, None) as server:
                await tunnel(client, server)

    def _grant_for(self, request: h11.Request) -> Grant:
        if not self.grants:  # There is no password to ask for, and this way the host is noted.
            return Grant(Rules([]))
        given = dict(request.headers).get(b"proxy-authorization", b"").partition(b" ")[2]
        password = base64.b64decode(given).partition(b":")[2].decode()
        if password in self.grants:
            return self.grants[password]
        # Some clients send their password only when challenged.
        raise Denied(407, "This sandbox has no network. The setting `allow` opens hosts to it.")

    async def _serve(self, grant: Grant, request: h11.Request, parser: h11.Connection, client: Connection) -> None:
        if request.method == b"CONNECT":
            await self._serve_tunnel(grant, request, parser, client)
        else:
            await self._serve_plain_http(grant, request, parser, client)

    async def _serve_tunnel(
        self, grant: Grant, request: h11.Request, parser: h11.Connection, client: Connection
    ) -> None:
        _, host, port = _parse_target(b"//" + request.target, default_port=443)
        via = outbound.proxy_for("https", host)
        async with self._connect(grant.rules, host, port, via) as server:
            if via:
                authority = _authority(host, port)
                await ask_for_tunnel(server, authority, [("Host", authority), *login(via)])
            client.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.writer.write(parser.trailing_data[0])
            await tunnel(client, server)

    async def _serve_plain_http(
        self, grant: Grant, request: h11.Request, parser: h11.Connection, client: Connection
    ) -> None:
        url, host, port = _parse_target(request.target, default_port=80)
        if url.scheme != "http":
            raise Denied(400, "Use CONNECT for anything but plain HTTP.")
        authority = _authority(host, port).removesuffix(":80")
        via = outbound.proxy_for("http", host)
        target = url.path or "/"
        if url.query:
            target += f"?{url.query}"
        if via:  # A proxy needs the whole URL, and a server only the path.
            target = f"http://{authority}{target}"
        async with self._connect(grant.rules, host, port, via) as server:
            kept = [pair for pair in request.headers.raw_items() if pair[0].lower() not in _ONE_HOP]
            headers: list[Any] = [("Host", authority), *login(via), ("Connection", "close"), *kept]
            head = h11.Request(method=request.method, target=target, headers=headers)
            await until_answered(send_one(head, parser, client.reader, server.writer), server.reader, client.writer)

    @contextlib.asynccontextmanager
    async def _connect(self, rules: Rules, host: str, port: int, via: str | None) -> AsyncIterator[Connection]:
        try:
            async with asyncio.timeout(CONNECT_S):
                addresses = await self._addresses(rules, host, port, via)
                if via:
                    server = await open_proxy(via)
                else:
                    server = await open_first(addresses, port)
        except OSError as error:
            raise Denied(502, f"{host}:{port} cannot be reached: {error.strerror or 'no answer'}.") from None
        with contextlib.closing(server.writer):
            yield server

    async def _addresses(self, rules: Rules, host: str, port: int, via: str | None) -> list[str]:
        """Where to connect. The name is looked up once, so that it cannot change after it is judged."""
        if not rules.names(host, port):
            self._note(host, port, allowed=False)
            raise Denied(403, f"{host}:{port} is not in the setting `allow`.")
        try:
            async with self._lookups:
                found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if not via or "." not in host:  # behind some proxies, only the proxy can look up public names
                raise
            found = []
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        allowed = [each for each in addresses if rules.reaches(ipaddress.ip_address(each), port)]
        # This machine's proxy picks an address by itself, so with one, every address must be allowed.
        refused = allowed != addresses if via else not allowed
        self._note(host, port, allowed=not refused)
        if refused:
            private = next(each for each in addresses if each not in allowed)
            raise Denied(403, f"{host} is at {private}, which is not public. Add that address to the setting `allow`.")
        return allowed

    def _note(self, host: str, port: int, *, allowed: bool) -> None:
        if (host, port, allowed) not in self._seen and len(self._seen) < _MAX_EVENTS:
            self._seen.add((host, port, allowed))
            self._desk.log.emit("network", host=host, port=port, allowed=allowed)
            if not allowed:
                self._refused.append(f"{host}:{port}")


def _parse_target(target: bytes, default_port: int) -> tuple[SplitResult, str, int]:
    """A request's URL, host and port."""
    try:
        url = urlsplit(target.decode("ascii"))
        return url, normal(url.hostname or ""), url.port or default_port
    except ValueError:
        raise Denied(400, "The request names no valid host.") from None


def _authority(host: str, port: int) -> str:
    if ":" in host:
        return f"[{host}]:{port}"
    return f"{host}:{port}"


async def _unless_revoked(task: asyncio.Task[None]) -> None:
    try:
        await asyncio.wait([task])
    finally:
        task.cancel()
    if not task.cancelled():
        task.result()


def _denial(denied: Denied) -> bytes:
    text = f"Chalk: {denied}\n"
    challenge = ""
    if denied.status == 407:
        challenge = 'Proxy-Authenticate: Basic realm="chalk"\r\n'
    # Of a refused tunnel, clients show the status line and never the body.
    reason = re.sub(r"[^ -~]", " ", text).strip()
    head = f"HTTP/1.1 {denied.status.value} {reason}\r\n{challenge}Content-Type: text/plain\r\n"
    return f"{head}Content-Length: {len(text.encode())}\r\nConnection: close\r\n\r\n{text}".encode()

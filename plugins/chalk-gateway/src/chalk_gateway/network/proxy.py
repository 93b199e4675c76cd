"""An HTTP proxy that connects only where its rules say. It never looks inside a tunnel."""

import asyncio
import base64
import contextlib
import ipaddress
import socket
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit

import h11

from chalk.sdk import Desk
from chalk_gateway import outbound
from chalk_gateway.network.rules import Rules, normal

_CONNECT_S = 30
_CHUNK = 256 << 10
_MAX_EVENTS = 200
_ONE_HOP = (b"host", b"connection", b"keep-alive", b"upgrade", b"proxy-authorization", b"proxy-connection")

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass
class Grant:
    rules: Rules
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    """One for each of its open connections."""


class _Denied(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = HTTPStatus(status)


class Proxy:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._seen: set[tuple[str, int, bool]] = set()
        self._lookups = asyncio.Semaphore(2)  # each holds a thread of the pool that all runs share
        self.grants: dict[str, Grant] = {}
        """By password. The student's has none."""

    def revoke(self, password: str) -> None:
        for task in self.grants.pop(password).tasks:
            task.cancel()

    async def accept(self, accepted: socket.socket) -> None:
        reader, writer = client = await asyncio.open_connection(sock=accepted)
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError, h11.ProtocolError):
            parser = h11.Connection(h11.SERVER)
            if not isinstance(request := await _next_event(parser, reader), h11.Request):
                return
            try:
                grant = self._grant_for(request)
                grant.tasks.add(task := asyncio.create_task(self._serve(grant, request, parser, client)))
                task.add_done_callback(grant.tasks.discard)
                await _unless_revoked(task)
            except _Denied as denied:
                writer.write(_denial(denied))

    async def forward(self, grant: Grant, port: int, accepted: socket.socket) -> None:
        """Join a connection to the same port on this machine's loopback."""
        client = await asyncio.open_connection(sock=accepted)
        with contextlib.closing(client[1]), contextlib.suppress(OSError, _Denied):
            async with self._connect(grant.rules, "localhost", port, None) as server:
                await _tunnel(client, server)

    def _grant_for(self, request: h11.Request) -> Grant:
        given = dict(request.headers).get(b"proxy-authorization", b"").partition(b" ")[2]
        password = base64.b64decode(given).partition(b":")[2].decode()
        if password in self.grants:
            return self.grants[password]
        # Some clients send their password only when challenged.
        raise _Denied(407, "This sandbox has no network. The setting `allow` opens hosts to it.")

    async def _serve(self, grant: Grant, request: h11.Request, parser: h11.Connection, client: Connection) -> None:
        tunnel = request.method == b"CONNECT"
        try:
            url = urlsplit(("//" if tunnel else "") + request.target.decode("ascii"))
            host, port = normal(url.hostname or ""), url.port or (443 if tunnel else 80)
        except ValueError:
            raise _Denied(400, "The request names no valid host.") from None
        if not tunnel and url.scheme != "http":
            raise _Denied(400, "Use CONNECT for anything but plain HTTP.")
        authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if tunnel or port != 80 else "")
        via = outbound.proxy_for("https" if tunnel else "http", host)
        async with self._connect(grant.rules, host, port, via) as server:
            own = [("Host", authority), *_login(via)]
            if tunnel:
                if via:
                    await _ask_for_tunnel(server, authority, own)
                client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                server[1].write(parser.trailing_data[0])
                await _tunnel(client, server)
            else:
                target = (f"http://{authority}" if via else "") + (url.path or "/") + (url.query and f"?{url.query}")
                kept = [pair for pair in request.headers.raw_items() if pair[0].lower() not in _ONE_HOP]
                headers: list[Any] = [*own, ("Connection", "close"), *kept]
                head = h11.Request(method=request.method, target=target, headers=headers)
                await _until_answered(_send_one(head, parser, client[0], server[1]), server[0], client[1])

    @contextlib.asynccontextmanager
    async def _connect(self, rules: Rules, host: str, port: int, via: str | None) -> AsyncIterator[Connection]:
        try:
            async with asyncio.timeout(_CONNECT_S):
                addresses = await self._addresses(rules, host, port, via)
                server = await (_open_proxy(via) if via else _open_first(addresses, port))
        except OSError as error:
            raise _Denied(502, f"{host}:{port} cannot be reached: {error.strerror or 'no answer'}.") from None
        with contextlib.closing(server[1]):
            yield server

    async def _addresses(self, rules: Rules, host: str, port: int, via: str | None) -> list[str]:
        """Where to connect. The name is looked up once, so that it cannot change after it is judged."""
        if not rules.names(host, port):
            self._note(host, port, allowed=False)
            raise _Denied(403, f"{host}:{port} is not in the setting `allow`.")
        try:
            async with self._lookups:
                found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if not via or "." not in host:  # behind some proxies, only the proxy can look up public names
                raise
            found = []
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        allowed = [each for each in addresses if rules.reaches(ipaddress.ip_address(each), port)]
        refused = allowed != addresses if via else not allowed
        self._note(host, port, allowed=not refused)
        if refused:
            private = next(each for each in addresses if each not in allowed)
            raise _Denied(403, f"{host} is at {private}, which is not public. Add that address to the setting `allow`.")
        return allowed

    def _note(self, host: str, port: int, *, allowed: bool) -> None:
        if (host, port, allowed) not in self._seen and len(self._seen) < _MAX_EVENTS:
            self._seen.add((host, port, allowed))
            self._desk.log.emit("network", host=host, port=port, allowed=allowed)


async def _unless_revoked(task: asyncio.Task[None]) -> None:
    try:
        await asyncio.wait([task])
    finally:
        task.cancel()
    if not task.cancelled():
        task.result()


def _denial(denied: _Denied) -> bytes:
    text = f"Chalk: {denied}\n"
    challenge = 'Proxy-Authenticate: Basic realm="chalk"\r\n' * (denied.status == 407)
    head = f"HTTP/1.1 {denied.status.value} {denied.status.phrase}\r\n{challenge}Content-Type: text/plain\r\n"
    return f"{head}Content-Length: {len(text.encode())}\r\nConnection: close\r\n\r\n{text}".encode()


async def _open_first(addresses: list[str], port: int) -> Connection:
    for address in addresses[:-1]:
        with contextlib.suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), _CONNECT_S / len(addresses))
    return await asyncio.open_connection(addresses[-1], port)


async def _open_proxy(via: str) -> Connection:
    url = urlsplit(via)
    if url.scheme not in ("http", "https"):
        raise _Denied(502, f"This machine's proxy is a {url.scheme} one, and Chalk can use only an HTTP proxy.")
    tls = outbound.tls_context(outbound.ca_files()) if url.scheme == "https" else None
    return await asyncio.open_connection(url.hostname, url.port or (443 if tls else 80), ssl=tls)


def _login(via: str | None) -> list[tuple[str, str]]:
    if not via or not (url := urlsplit(via)).username:
        return []
    login = unquote(f"{url.username}:{url.password or ''}")
    return [("Proxy-Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")]


async def _ask_for_tunnel(server: Connection, authority: str, headers: list[tuple[str, str]]) -> None:
    server[1].write(h11.Connection(h11.CLIENT).send(h11.Request(method="CONNECT", target=authority, headers=headers)))
    try:
        status = (await server[0].readuntil(b"\r\n\r\n"))[9:12].decode("ascii", "replace")
    except (EOFError, asyncio.LimitOverrunError):
        status = "nothing"
    if not status.startswith("2"):
        raise _Denied(502, f"This machine's own proxy answered {status} for {authority}.")


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> Any:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(_CHUNK))
    return event


async def _send_one(
    head: h11.Request, parser: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Pass on this request alone: one that followed it could name any host to this machine's proxy."""
    encoder = h11.Connection(h11.CLIENT)
    writer.write(encoder.send(head))
    while isinstance(event := await _next_event(parser, reader), h11.Data):
        writer.write(encoder.send(event))
        await writer.drain()
    writer.write(encoder.send(h11.EndOfMessage()))


async def _tunnel(client: Connection, server: Connection) -> None:
    await _until_answered(_pipe(client[0], server[1]), server[0], client[1])


async def _until_answered(sending: Awaitable[None], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    task = asyncio.ensure_future(sending)
    try:
        await _pipe(reader, writer)
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(_CHUNK):
        writer.write(chunk)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()

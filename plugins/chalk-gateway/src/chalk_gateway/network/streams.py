"""The proxy's connections: opening them, and moving bytes along them."""

import asyncio
import base64
import contextlib
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import h11

from chalk_gateway import outbound

CONNECT_S = 30
_CHUNK = 256 << 10


class Connection(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Denied(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = HTTPStatus(status)


async def connect(host: str | None = None, port: int | None = None, **options: Any) -> Connection:
    return Connection(*await asyncio.open_connection(host, port, **options))


async def open_first(addresses: list[str], port: int) -> Connection:
    for address in addresses[:-1]:
        with contextlib.suppress(OSError):
            return await asyncio.wait_for(connect(address, port), CONNECT_S / len(addresses))
    return await connect(addresses[-1], port)


async def open_proxy(via: str) -> Connection:
    url = urlsplit(via)
    if url.scheme not in ("http", "https"):
        raise Denied(502, f"This machine's proxy is a {url.scheme} one, and Chalk can use only an HTTP proxy.")
    if url.scheme == "https":
        return await connect(url.hostname, url.port or 443, ssl=outbound.tls_context())
    return await connect(url.hostname, url.port or 80)


def login(via: str | None) -> list[tuple[str, str]]:
    url = urlsplit(via or "")
    if not url.username:
        return []
    pair = unquote(f"{url.username}:{url.password or ''}")
    return [("Proxy-Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]


async def ask_for_tunnel(server: Connection, authority: str, headers: list[tuple[str, str]]) -> None:
    request = h11.Request(method="CONNECT", target=authority, headers=headers)
    server.writer.write(h11.Connection(h11.CLIENT).send(request))
    try:
        head = await server.reader.readuntil(b"\r\n\r\n")
        status = head[9:12].decode("ascii", "replace")  # It follows "HTTP/1.1 ".
    except (EOFError, asyncio.LimitOverrunError):
        status = "nothing"
    if not status.startswith("2"):
        raise Denied(502, f"This machine's own proxy answered {status} for {authority}.")


async def next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> Any:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(_CHUNK))
    return event


async def send_one(
    head: h11.Request, parser: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Pass on this request alone: one that followed it could name any host to this machine's proxy."""
    encoder = h11.Connection(h11.CLIENT)
    writer.write(encoder.send(head))
    while isinstance(event := await next_event(parser, reader), h11.Data):
        writer.write(encoder.send(event))
        await writer.drain()
    writer.write(encoder.send(h11.EndOfMessage()))


async def tunnel(client: Connection, server: Connection) -> None:
    await until_answered(_pipe(client.reader, server.writer), server.reader, client.writer)


async def until_answered(sending: Awaitable[None], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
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

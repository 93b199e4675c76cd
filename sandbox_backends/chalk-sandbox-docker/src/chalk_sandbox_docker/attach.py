"""A container's standard streams, on the event loop.

The `docker` package attaches with a blocking socket, which asyncio cannot take over when it carries TLS.
"""

import asyncio
import ssl
import struct
import urllib.parse
from typing import cast

from chalk.sdk import Transient, runtime
from chalk_sandbox_docker.engine import Engine

_HEADER = struct.Struct(">BxxxL")  # the descriptor, and the length of what follows
_STDOUT = 1
_BUFFER = 1 << 18
_KEPT = 4096


class Attachment(asyncio.StreamReaderProtocol):
    """Feeds `reader` the container's standard output, and keeps the end of its standard error."""

    writer: asyncio.StreamWriter

    def __init__(self) -> None:
        self.reader = asyncio.StreamReader(_BUFFER)
        super().__init__(self.reader)
        self.errors = b""
        self.hung_up = False
        """Whether the engine ended the connection before Chalk did."""
        self._answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._pending = b""
        self._descriptor = self._left = 0

    @classmethod
    async def open(cls, engine: Engine, container: str) -> "Attachment":
        loop = asyncio.get_running_loop()
        self = cls()
        url = urllib.parse.urlsplit(engine.address)
        if url.scheme == "unix":
            transport, _ = await loop.create_unix_connection(lambda: self, engine.address.removeprefix("unix://"))
        else:
            tls = _tls_context(engine) if url.scheme == "https" else None
            transport, _ = await loop.create_connection(lambda: self, str(url.hostname), url.port or 0, ssl=tls)
        runtime.keep_from_forks(transport.get_extra_info("socket").fileno())
        self.writer = asyncio.StreamWriter(transport, self, self.reader, loop)
        # With no `detachKeys`, Podman would watch the channel's bytes for Ctrl-P Ctrl-Q.
        path = (
            f"/v{engine.api.api_version}/containers/{container}/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys="
        )
        transport.write(f"POST {path} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode())
        try:
            if refusal := await self._answer:
                raise Transient(f"{engine.name} did not attach to the container: {refusal}")
        except BaseException:
            transport.abort()
            raise
        return self

    def data_received(self, data: bytes) -> None:
        data = self._pending + data
        self._pending = b""
        if not self._answer.done():
            head, found, rest = data.partition(b"\r\n\r\n")
            if not found:
                self._pending = data
                return
            attached = head.split()[1:2] in ([b"101"], [b"200"])
            self._answer.set_result("" if attached else (rest or head).decode(errors="replace").strip()[:1000])
            data = rest if attached else b""
        at = 0
        while at < len(data):
            if not self._left:
                if len(data) - at < _HEADER.size:
                    self._pending = data[at:]
                    return
                self._descriptor, self._left = cast(tuple[int, int], _HEADER.unpack_from(data, at))
                at += _HEADER.size
            chunk = data[at : at + self._left]
            at += len(chunk)
            self._left -= len(chunk)
            if self._descriptor == _STDOUT:
                self.reader.feed_data(chunk)
            else:
                self.errors = (self.errors + chunk)[-_KEPT:]

    def eof_received(self) -> bool:
        self.hung_up = True
        return False

    def connection_lost(self, error: Exception | None) -> None:
        self.hung_up |= error is not None
        if not self._answer.done():
            self._answer.set_result("it hung up.")
        super().connection_lost(error)


def _tls_context(engine: Engine) -> ssl.SSLContext:
    verify = engine.api.verify
    context = ssl.create_default_context(cafile=verify if isinstance(verify, str) else None)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if engine.api.cert:
        context.load_cert_chain(*engine.api.cert)
    return context

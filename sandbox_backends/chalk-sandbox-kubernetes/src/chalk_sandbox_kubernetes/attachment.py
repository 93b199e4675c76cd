"""A container's standard streams, on one WebSocket. The first byte of each message is the descriptor."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import aiohttp

from chalk.sdk import runtime

_STDIN = b"\0"
_STDOUT = b"\1"
_STDERR = b"\2"
_KEPT = 4096
_KEEP_ALIVE_S = 20


class Attachment:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.errors = b""
        """The end of the container's standard error."""
        self.hung_up = False
        """Whether the connection ended before Chalk ended it."""
        self.decode: Callable[[bytes], bytes] = bytes
        """What standard output passes through from now on."""
        self._socket = socket
        self._is_closed = asyncio.Event()
        self.reader, self.writer = runtime.stream_pair(self._output(), self._send, self._is_closed.set)
        self._holding = asyncio.create_task(self._hold_open())
        connection = socket.get_extra_info("socket")
        if connection:
            runtime.keep_from_forks(connection.fileno())

    async def close(self) -> None:
        self.writer.transport.abort()
        await self._holding

    async def _output(self) -> AsyncIterator[bytes]:
        async for message in self._socket:
            if message.type is not aiohttp.WSMsgType.BINARY:
                break
            descriptor = message.data[:1]
            if descriptor == _STDOUT:
                yield self.decode(message.data[1:])
            elif descriptor == _STDERR:
                self.errors = (self.errors + message.data[1:])[-_KEPT:]
        self.hung_up = True

    async def _send(self, data: bytes) -> None:
        try:
            await self._socket.send_bytes(_STDIN + data)
        except (aiohttp.ClientError, OSError):
            self.hung_up = True
            raise ConnectionResetError from None

    async def _hold_open(self) -> None:
        """Load balancers and kubelets drop a silent stream. No answer is awaited, as Chalk may be too busy for it."""
        while not self._is_closed.is_set():
            try:
                await asyncio.wait_for(self._is_closed.wait(), _KEEP_ALIVE_S)
            except TimeoutError:
                with contextlib.suppress(OSError):
                    await asyncio.wait_for(self._send(b""), _KEEP_ALIVE_S)
        await self._socket.close()

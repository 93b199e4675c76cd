"""A `Box`'s reader and writer, over a connection that is not an asyncio transport, such as a WebSocket."""

import asyncio
import contextlib
from collections.abc import AsyncIterable, Awaitable, Callable

from chalk.protocol.channel import MAX_FRAME


def stream_pair(
    incoming: AsyncIterable[bytes], send: Callable[[bytes], Awaitable[object]], close: Callable[[], object]
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """The reader gives what `incoming` yields, and what is written goes to `send`, one piece at a time.

    `close` is called once: when `incoming` ends, when either raises `OSError`, or when the writer is closed or ended.
    """
    reader = asyncio.StreamReader(MAX_FRAME)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport = _Transport(protocol, incoming, send, close)
    protocol.connection_made(transport)
    return reader, asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())


class _Transport(asyncio.Transport):
    def __init__(
        self,
        protocol: asyncio.Protocol,
        incoming: AsyncIterable[bytes],
        send: Callable[[bytes], Awaitable[object]],
        close: Callable[[], object],
    ) -> None:
        super().__init__()
        self._protocol = protocol
        self._close = close
        self._unsent = bytearray()
        self._has_news = asyncio.Event()
        self._may_read = asyncio.Event()
        self._may_read.set()
        self._was_behind = False
        self._is_closing = False
        self._is_closed = False
        self._tasks = [asyncio.create_task(self._receive(incoming)), asyncio.create_task(self._send(send))]
        for task in self._tasks:
            task.add_done_callback(lambda _: self.abort())

    async def _receive(self, incoming: AsyncIterable[bytes]) -> None:
        with contextlib.suppress(OSError):
            async for data in incoming:
                self._protocol.data_received(data)
                await self._may_read.wait()

    async def _send(self, send: Callable[[bytes], Awaitable[object]]) -> None:
        with contextlib.suppress(OSError):
            while self._unsent or not self._is_closing:
                if self._unsent:
                    piece = bytes(self._unsent[:MAX_FRAME])
                    del self._unsent[:MAX_FRAME]
                    await send(piece)
                    self._pace_the_writer()
                else:
                    self._has_news.clear()
                    await self._has_news.wait()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if not self._is_closing:
            self._unsent += data
            self._has_news.set()
            self._pace_the_writer()

    def _pace_the_writer(self) -> None:
        is_behind = len(self._unsent) > MAX_FRAME
        if is_behind and not self._was_behind:
            self._protocol.pause_writing()
        elif self._was_behind and not is_behind:
            self._protocol.resume_writing()
        self._was_behind = is_behind

    def get_write_buffer_size(self) -> int:
        return len(self._unsent)

    def pause_reading(self) -> None:
        self._may_read.clear()

    def resume_reading(self) -> None:
        self._may_read.set()

    def is_closing(self) -> bool:
        return self._is_closing

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        """A proctor exits at the end of its input, so there is nothing left to read either."""
        self.close()

    def close(self) -> None:
        self._is_closing = True
        self._has_news.set()

    def abort(self) -> None:
        if self._is_closed:
            return
        self._is_closing = True
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        self._close()
        self._protocol.connection_lost(None)

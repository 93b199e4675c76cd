"""Many streams of messages over one byte stream, with back-pressure.

A frame is a kind, a stream id and a length, then that many bytes. Either side opens a stream by naming a
service of the other. Everything that arrives is checked against a cap, as the peer may be hostile.
"""

import asyncio
import contextlib
import itertools
import json
import struct
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from enum import IntEnum
from typing import Any, Self

from chalk.protocol.decoding import encode
from chalk.protocol.errors import Fault, RemoteFault, SandboxLost, describe, traceback_of

HEADER = struct.Struct("!BII")
MAX_FRAME = 256 << 10
MAX_MESSAGE = 64 << 20
MAX_HELD = 2 * MAX_MESSAGE  # unread or unsent bytes, over all streams
MAX_NAME = 100
MAX_STREAMS = 512
MAX_CONNECTIONS = 128  # of the student's to the proctor, so that a judge still has streams and descriptors
WINDOW = 1 << 20
FRAME_COST = 64  # so that empty frames use up the window too
_WORTH_A_WRITE = 32 << 10


class Kind(IntEnum):
    OPEN = 1  # payload: the service's name
    PART = 2  # a message goes on
    DATA = 3  # a message ends
    END = 4  # the sender has no more messages
    CLOSE = 5  # the stream is over; payload: an error, if any, and after a NUL its traceback
    CREDIT = 6  # payload: bytes of window handed back


# Called with the stream and the opener's arguments. What it returns is the stream's last message.
Handler = Callable[..., Awaitable[Any]]


class Stream:
    """An ordered, two-way sequence of messages."""

    def __init__(self, channel: "Channel", stream_id: int) -> None:
        self._channel = channel
        self._id = stream_id
        self._frames: deque[tuple[bytes, bool]] = deque()
        self._message = bytearray()
        self._credit = WINDOW
        self._granted = WINDOW
        self._consumed = 0
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._sending = asyncio.Lock()
        self._ended = False
        self._error: Fault | None = None
        self.closed = asyncio.Event()

    async def send(self, message: bytes) -> None:
        if len(message) > MAX_MESSAGE:
            raise Fault(f"A message of {len(message)} bytes is over the limit of {MAX_MESSAGE >> 20} MiB.")
        if len(message) <= MAX_FRAME:
            await self._send(message)
        else:
            await asyncio.shield(self._send(message))  # A message that is cut short would run into the next one.

    async def _send(self, message: bytes) -> None:
        async with self._sending:
            for start in range(0, len(message) or 1, MAX_FRAME):
                part = message[start : start + MAX_FRAME]
                while self._credit < len(part) + FRAME_COST and not self.closed.is_set():
                    self._writable.clear()
                    await self._writable.wait()
                if self.closed.is_set():
                    raise self._error or Fault("The other side closed the stream.")
                self._credit -= len(part) + FRAME_COST
                last = start + MAX_FRAME >= len(message)
                self._channel.write(Kind.DATA if last else Kind.PART, self._id, part)

    async def receive(self) -> bytes | None:
        """The next message, or None when there are no more."""
        while True:
            while not self._frames:
                if self._error:
                    raise self._error
                if self._ended:
                    return None
                self._readable.clear()
                await self._readable.wait()
            part, last = self._frames.popleft()
            self._hand_back(len(part) + FRAME_COST)
            self._message += part
            if len(self._message) > MAX_MESSAGE:
                self.close("A message is over the size limit.")
            elif last:
                message = bytes(self._message)
                self._message = bytearray()
                self._channel.held -= len(message)
                return message

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (message := await self.receive()) is not None:
            yield message

    async def send_json(self, value: object) -> None:
        await self.send(json.dumps(value, default=encode).encode())

    async def receive_json(self) -> Any:
        message = await self.receive()
        if message is None:
            raise Fault("The stream ended without an answer.")
        try:
            return json.loads(message)
        except (ValueError, RecursionError) as error:
            raise Fault("The stream held a message that is not JSON.") from error

    def end(self) -> None:
        """Say that no more messages follow, and keep listening."""
        if not self.closed.is_set():
            self._channel.write(Kind.END, self._id)

    def close(self, error: str = "") -> None:
        """End the stream both ways, and drop whatever is unread."""
        if not self.closed.is_set():
            self._channel.write(Kind.CLOSE, self._id, error.encode(errors="replace")[:MAX_FRAME])
            self._finish(Fault(error) if error else None)
        self._channel.held -= len(self._message) + sum(len(part) for part, _ in self._frames)
        self._frames.clear()
        self._message.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _hand_back(self, cost: int) -> None:
        self._consumed += cost
        if self._consumed >= WINDOW // 2 and not self.closed.is_set():
            self._channel.write(Kind.CREDIT, self._id, self._consumed.to_bytes(4))
            self._granted += self._consumed
            self._consumed = 0

    def _finish(self, error: Fault | None) -> None:
        self._channel.streams.pop(self._id, None)
        self._ended = True
        self._error = error
        for event in (self.closed, self._readable, self._writable):
            event.set()

    def _accept(self, kind: Kind, payload: bytes) -> None:
        if kind is Kind.CLOSE:
            message, _, traceback = payload.decode(errors="replace").partition("\0")
            self._finish(RemoteFault(message, traceback) if payload else None)
        elif kind is Kind.CREDIT:
            self._credit += int.from_bytes(payload)
            if self._credit > WINDOW:
                raise ValueError("more credit than the window holds")
            self._writable.set()
        elif kind is Kind.END:
            self._ended = True
        else:
            self._granted -= len(payload) + FRAME_COST
            self._channel.held += len(payload)
            if self._granted < 0 or self._channel.held > MAX_HELD:
                raise ValueError("more data than the window holds")
            self._frames.append((payload, kind is Kind.DATA))
        self._readable.set()


class Channel:
    """One side of the channel. `serve` must be running for anything to arrive."""

    STREAMED = object()
    """What a handler returns when it has sent all its messages itself."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, host: bool) -> None:
        self._reader = reader
        self._writer = writer
        self._unsent = bytearray()
        self.is_host = host
        self._parity = int(host)
        self._ids = itertools.count(2 + self._parity, 2)
        self._serving: set[asyncio.Task[None]] = set()
        self.handlers: dict[str, Handler] = {}
        self.streams: dict[int, Stream] = {}
        self.held = 0
        self.on_bug: Callable[[Exception], object] = lambda _: None
        """Told of any exception of a handler's that is not one of Chalk's errors."""
        self.encode: Callable[[bytes], bytes] | None = None
        """What the bytes that are sent pass through last."""
        self.lost: SandboxLost | None = None

    async def open(self, service: str, /, **arguments: object) -> Stream:
        if self.lost:
            raise self.lost
        stream_id = next(self._ids)
        stream = Stream(self, stream_id)
        self.streams[stream_id] = stream
        self.write(Kind.OPEN, stream_id, service.encode())
        try:
            await stream.send_json(arguments)
        except BaseException:
            stream.close()  # The other side would hold it open, waiting for the arguments.
            raise
        return stream

    async def call(self, service: str, /, **arguments: object) -> Any:
        with await self.open(service, **arguments) as stream:
            return await stream.receive_json()

    def write(self, kind: Kind, stream_id: int = 0, payload: bytes = b"") -> None:
        """Small frames wait for the loop's next turn, so that a request or an answer wakes the other side once."""
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += HEADER.pack(kind, stream_id, len(payload))
        self._unsent += payload
        if len(self._unsent) >= _WORTH_A_WRITE:
            self._flush()

    def _flush(self) -> None:
        frames = self._unsent
        self._unsent = bytearray()
        transport = self._writer.transport
        if not frames or transport.is_closing():
            return
        if transport.get_write_buffer_size() > MAX_HELD:
            self.close("The other side of the channel stopped reading.")
        elif self.encode:
            transport.write(self.encode(bytes(frames)))
        else:
            transport.write(frames)

    async def serve(self) -> None:
        """Deliver frames until the channel ends."""
        try:
            while not self.lost:
                kind, stream_id, size = HEADER.unpack(await self._reader.readexactly(HEADER.size))
                if size > MAX_FRAME:
                    raise ValueError(f"a frame of {size} bytes")
                self._deliver(Kind(kind), stream_id, await self._reader.readexactly(size))
        except (EOFError, OSError):
            pass
        except ValueError as error:
            self.close(f"The sandbox broke the channel's rules: {error}.")
        finally:
            self.close("The sandbox ended unexpectedly.")

    def close(self, reason: str) -> None:
        if self.lost:
            return
        self.lost = SandboxLost(reason)
        for stream in list(self.streams.values()):
            stream._finish(self.lost)
        for task in self._serving:
            task.cancel()
        self._writer.transport.abort()

    def _deliver(self, kind: Kind, stream_id: int, payload: bytes) -> None:
        if kind is Kind.OPEN:
            if stream_id % 2 == self._parity or stream_id in self.streams:
                raise ValueError(f"stream {stream_id} is not its to open")
            if len(payload) > MAX_NAME:
                raise ValueError(f"a service's name of {len(payload)} bytes")
            if len(self._serving) >= MAX_STREAMS:
                self.write(Kind.CLOSE, stream_id, b"Too many streams are open.")
                return
            opened = Stream(self, stream_id)
            self.streams[stream_id] = opened
            task = asyncio.create_task(self._handle(opened, payload.decode(errors="replace")))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)
        elif stream_id in self.streams:
            self.streams[stream_id]._accept(kind, payload)

    async def _handle(self, stream: Stream, service: str) -> None:
        with stream:
            try:
                if service not in self.handlers:
                    raise Fault(f"Nothing serves {service!r}.")
                answer = await self.handlers[service](stream, **await stream.receive_json())
                if answer is not self.STREAMED:
                    await stream.send_json(answer)
            except Exception as error:
                stream.close(self._report(error))

    def _report(self, error: Exception) -> str:
        """What the other side is told of a handler's failure. A sandbox never sees the host's traceback."""
        message = describe(error).replace("\0", "")
        traceback = traceback_of(error)
        if not traceback:
            return message
        self.on_bug(error)
        return message if self.is_host else f"{message}\0{traceback}"


async def splice(stream: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Carry a connection's bytes both ways over `stream`, until both directions end or one breaks."""

    async def outward() -> None:
        with contextlib.suppress(OSError, Fault):
            while chunk := await reader.read(MAX_FRAME):
                await stream.send(chunk)
        stream.end()

    sending = asyncio.create_task(outward())
    closed = asyncio.create_task(stream.closed.wait())
    with stream, contextlib.closing(writer), contextlib.suppress(OSError, Fault):
        try:
            async for chunk in stream:
                writer.write(chunk)
                await writer.drain()
            if writer.can_write_eof():
                writer.write_eof()
            await asyncio.wait([sending, closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            sending.cancel()
            closed.cancel()

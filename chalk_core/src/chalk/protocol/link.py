"""Typed requests over the channel."""

import functools
import typing
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from chalk.protocol.channel import Channel, Stream
from chalk.protocol.decoding import decode
from chalk.protocol.requests import Answer, Request

R = TypeVar("R", bound=Request[Any])


class Link:
    """One side's end. Whatever arrives at the host is checked against its type; the proctor believes the host."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    async def open(self, request: Request[None]) -> Stream:
        """Send a request, and get the stream on which the rest of its conversation happens."""
        return await self.channel.open(type(request).__name__, **vars(request))

    async def ask(self, request: Request[Answer]) -> Answer:
        answer = await self.channel.call(type(request).__name__, **vars(request))
        return typing.cast(Answer, decode(_answer_type(type(request)), answer))  # type: ignore[arg-type]

    def answer(self, kind: type[R], handler: Callable[[R], Awaitable[object]]) -> None:
        """Answer each such request with what `handler` returns."""

        async def handle(_: Stream, /, **fields: object) -> object:
            return await handler(self._read(kind, fields))

        self.channel.handlers[kind.__name__] = handle

    def converse(self, kind: type[R], handler: Callable[[R, Stream], Awaitable[None]]) -> None:
        """Hand each such request to `handler`, with its stream."""

        async def handle(stream: Stream, /, **fields: object) -> object:
            await handler(self._read(kind, fields), stream)
            return Channel.STREAMED

        self.channel.handlers[kind.__name__] = handle

    def _read(self, kind: type[R], fields: dict[str, object]) -> R:
        return decode(kind, fields) if self.channel.is_host else kind(**fields)


@functools.cache
def _answer_type(kind: Any) -> Any:
    return typing.get_args(kind.__orig_bases__[0])[0]

"""The client's half of MCP, as far as tools need it. The SDK's client takes over a second to import."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from chalk.protocol.channel import MAX_MESSAGE, Stream
from chalk.protocol.decoding import decode, is_shallow
from chalk.protocol.errors import Fault

PROTOCOL_VERSION = "2025-11-25"


@dataclass(frozen=True)
class ToolOutput:
    """What a tool returned: MCP content blocks, and whether they report an error."""

    content: list[dict[str, Any]]
    is_error: bool = False

    @classmethod
    def of_text(cls, text: str, *, is_error: bool = False) -> Self:
        return cls([{"type": "text", "text": text}], is_error)

    @property
    def text(self) -> str:
        return "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in self.content)


class _Refused(Fault):
    """The server answered a request with an error."""


class ToolClient:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._ended: Fault | None = None
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def connect(cls, stream: Stream) -> Self:
        client = cls(stream)
        about = {"name": "chalk", "version": "1"}
        await client._request("initialize", protocolVersion=PROTOCOL_VERSION, capabilities={}, clientInfo=about)
        await client._send(method="notifications/initialized")
        return client

    async def list_tools(self) -> list[dict[str, Any]]:
        return list((await self._request("tools/list"))["tools"])

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutput:
        if not is_shallow(arguments):
            return ToolOutput.of_text("The arguments are nested too deeply.", is_error=True)
        try:
            result = await self._request("tools/call", name=name, arguments=arguments)
        except _Refused as error:
            return ToolOutput.of_text(str(error), is_error=True)
        return decode(ToolOutput, {"content": result["content"], "is_error": bool(result.get("isError"))})

    async def _send(self, **message: object) -> None:
        raw = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode(errors="replace")
        if len(raw) > MAX_MESSAGE:
            raise _Refused(f"The arguments are over the limit of {MAX_MESSAGE >> 20} MiB.")
        await self._stream.send(raw)

    async def _request(self, method: str, **params: object) -> Any:
        if self._ended:
            raise self._ended
        request = next(self._ids)
        answer = asyncio.get_running_loop().create_future()
        self._waiting[request] = answer
        try:
            await self._send(id=request, method=method, params=params)
            message = await answer
        except asyncio.CancelledError:
            with contextlib.suppress(Fault, TimeoutError):
                async with asyncio.timeout(1):
                    if method != "initialize":  # which MCP forbids a client to cancel
                        await self._send(method="notifications/cancelled", params={"requestId": request})
            raise
        finally:
            self._waiting.pop(request).cancel()
        if message is None:
            raise self._ended or Fault("The MCP server ended.")
        if "error" in message:
            raise _Refused(str(message["error"]["message"]))
        return message["result"]

    async def _read(self) -> None:
        try:
            while True:
                message = await self._stream.receive_json()
                answer = self._waiting.get(message["id"])
                if answer and not answer.done():
                    answer.set_result(message)
        except Exception as error:
            self._ended = error if isinstance(error, Fault) else Fault("The sandbox did not speak MCP.")
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_result(None)

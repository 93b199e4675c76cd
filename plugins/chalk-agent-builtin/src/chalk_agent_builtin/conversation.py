"""What the loop needs of an API's dialect."""

import abc
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import httpx2

from chalk.sdk import ToolOutput
from chalk_gateway import AnswerEnding, Gateway, ModelCallError, read_ending

Json = dict[str, Any]
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class RequestedCall:
    id: str
    name: str
    arguments: Any
    """A dict, unless the model wrote something else."""

    @classmethod
    def parse(cls, id: str, name: str, arguments: str | None) -> "RequestedCall":
        try:
            return cls(id, name, json.loads(arguments or "{}", parse_constant=int))  # `int` refuses NaN, as JSON does
        except (ValueError, RecursionError):
            return cls(id, name, arguments)

    def as_json(self) -> str:
        """Servers parse the arguments of earlier calls, and refuse a conversation with broken ones."""
        return json.dumps(self.arguments if isinstance(self.arguments, dict) else {})


@dataclass(frozen=True)
class ModelMessage:
    text: str = ""
    reasoning: str = ""
    calls: Sequence[RequestedCall] = ()
    ending: AnswerEnding = "whole"


class Conversation(abc.ABC):
    """One conversation, kept in its API's own form so that reasoning goes back as it came."""

    def __init__(self, gateway: Gateway, model: str, system: str | None, *, stream: bool) -> None:
        self.model = model
        self.system = system
        self.stream = stream
        self.messages: list[Json] = []
        self.transport = _ThroughGateway(gateway)
        self.accepted = 0
        """How many of the messages the API has taken."""
        self._mended = 0

    def client_options(self, base_path: str = "") -> Json:
        """For a provider's client. The gateway has the key and the address, and makes the retries."""
        client = httpx2.AsyncClient(transport=self.transport, trust_env=False)
        return {"api_key": "unused", "base_url": f"http://gateway{base_path}", "max_retries": 0, "http_client": client}

    def tell(self, text: str) -> None:
        self.messages.append({"role": "user", "content": text if text.strip() else "(empty)"})

    async def ask(self, tools: Sequence[Json]) -> ModelMessage:
        """The model's next message, which is added to the conversation."""
        # A model can write half of a surrogate pair, which the clients cannot send back.
        new = json.dumps(self.messages[self._mended :], ensure_ascii=False).encode("utf-16", "surrogatepass")
        self.messages[self._mended :] = json.loads(new.decode("utf-16", "replace"))
        self._mended = len(self.messages)
        try:
            message = await self._ask(tools)
        except Exception as error:
            # The clients wrap whatever their transport raises.
            raise self.transport.raised or error from None
        self.accepted = len(self.messages)
        return message

    def adapt(self, error: ModelCallError) -> bool:
        """Put the conversation into the form that the server has asked for, and say whether that changed it."""
        return False

    @abc.abstractmethod
    async def _ask(self, tools: Sequence[Json]) -> ModelMessage: ...

    @abc.abstractmethod
    def add_results(self, results: Sequence[tuple[RequestedCall, ToolOutput]]) -> None:
        """One for each call of the last message."""


def ending_of(word: str | None, native_word: str | None = None) -> AnswerEnding:
    """The gateway has asked again for any answer whose ending it does not know."""
    if not word:
        return "whole"
    return read_ending(word, native_word) or "cut_short"


def describe(tool: Json, schema_field: str) -> Json:
    return {"name": tool["name"], "description": tool.get("description", ""), schema_field: tool["inputSchema"]}


def data_url(image: Json) -> str:
    return f"data:{image['mimeType']};base64,{image['data']}"


def image_in(output: ToolOutput) -> Json | None:
    """The result's first block, if it is an image that a model can see."""
    match output.content:
        case [{"type": "image", "mimeType": kind} as image, *_] if kind in IMAGE_TYPES:
            return image
    return None


def text_of(output: ToolOutput) -> str:
    text = ToolOutput(output.content[:1]).text
    return text if text.strip() else "(no output)"


class _ThroughGateway(httpx2.AsyncBaseTransport):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.raised: Exception | None = None
        self.fields: Json = {}
        """They go into the next request here, as a client would copy and encode every message at every call."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self.raised = None
        fields = json.loads(await request.aread()) | self.fields
        try:
            kind, body = await self._gateway.ask(request.url.path, fields, request.headers)
        except Exception as error:
            self.raised = error
            raise
        return httpx2.Response(200, headers={"content-type": kind}, content=body)

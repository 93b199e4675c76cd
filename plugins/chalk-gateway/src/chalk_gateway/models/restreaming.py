"""A whole chat completion as the stream that was asked for, where the server gives no token ids in a stream."""

import json
from collections.abc import AsyncIterator

from chalk_gateway.models.apis import Json
from chalk_gateway.models.failures import ModelCallError


async def as_stream(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    whole = b"".join([chunk async for chunk in chunks])
    try:
        events = _events_of(json.loads(whole))
    except (ValueError, TypeError, AttributeError, KeyError):
        raise ModelCallError(None, "Its answer was cut short, or was not a model's") from None
    for event in events:
        yield f"data: {json.dumps(event)}\n\n".encode()
    yield b"data: [DONE]\n\n"


def _events_of(answer: Json) -> list[Json]:
    (choice,) = answer.pop("choices")
    usage = answer.pop("usage", None)
    choice["delta"] = choice.pop("message")
    for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
        call["index"] = index
    head = answer | {"object": "chat.completion.chunk"}
    return [head | {"choices": [choice]}, head | {"choices": [], "usage": usage}]

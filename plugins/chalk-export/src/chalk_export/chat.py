"""A conversation as OpenAI's chat messages, with its reward."""

from collections.abc import Iterator, Sequence

from chalk.sdk import Result, to_json
from chalk_export.turns import Json, Turn, images

_ABOUT = ("task", "number", "agent", "model", "stop_reason")


def outcome(result: Result) -> Json:
    """Which run it is, and its reward."""
    return {
        **{name: getattr(result, name) for name in _ABOUT},
        "reward": result.score,
        "step_rewards": [step["score"] for step in result.steps],
        "step_weights": [step.get("weight", 1) for step in result.steps],
        "metrics": result.metrics,
    }


def conversation(result: Result, turns: Sequence[Turn], tools: list[Json] | None) -> Json:
    return {
        **outcome(result),
        "messages": [message for turn in turns for message in _messages(turn)],
        **({"tools": tools} if tools else {}),
    }


def _messages(turn: Turn) -> Iterator[Json]:
    message = {"role": turn.role, "content": turn.text, **turn.tokens}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [_call(each) for each in turn.calls]
    # A CLI agent also calls the model for ends of its own, which leave nothing in the conversation.
    if turn.text or len(message) > 2:
        yield message
    for result in turn.results:
        shown = [{"type": "image_url", "image_url": {"url": url}} for _, url in images(result)]
        content = [{"type": "text", "text": result["text"]}, *shown] if shown else result["text"]
        yield {"role": "tool", "tool_call_id": result["id"], "content": content}


def _call(call: Json) -> Json:
    arguments = call["arguments"]
    if not isinstance(arguments, str):
        arguments = to_json(arguments)
    return {"id": call["id"], "type": "function", "function": {"name": call["tool"], "arguments": arguments}}

"""The Agent Trajectory Interchange Format, version 1.8."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from chalk.sdk import Result, registry
from chalk_export.turns import Json, Turn, images

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_ABOUT = ("task", "number", "status", "stop_reason", "error", "steps", "metrics", "isolation")


def trajectory(result: Result, turns: Sequence[Turn], tools: list[Json] | None) -> Json:
    version = next(plugin.version for plugin in registry().plugins if plugin.name == "chalk-core")
    totals = {
        "total_prompt_tokens": result.input_tokens,
        "total_completion_tokens": result.output_tokens,
        "total_cost_usd": None if result.cost_note == "unknown price" else result.cost_usd,
        "total_steps": len(turns),
    }
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": "/".join(Path(result.dir).parts[-2:]),
        "agent": _present(
            name=f"chalk/{result.agent}", version=version, model_name=result.model, tool_definitions=tools
        ),
        "steps": [_step(number, turn) for number, turn in enumerate(turns, 1)],
        "final_metrics": _present(**totals),
        "extra": {"reward": result.score, **{name: getattr(result, name) for name in _ABOUT}},
    }


def _step(number: int, turn: Turn) -> Json:
    call = turn.model_call
    metrics = _present(
        prompt_tokens=call.get("input_tokens"),
        completion_tokens=call.get("output_tokens"),
        cached_tokens=call.get("cache_read_tokens"),
        cost_usd=call.get("cost_usd"),
        **turn.tokens,
    )
    return _present(
        step_id=number,
        timestamp=datetime.datetime.fromtimestamp(turn.time, datetime.UTC).isoformat(),
        source="agent" if turn.role == "assistant" else turn.role,
        model_name=call.get("model"),
        message=turn.text,
        reasoning_content=turn.reasoning or None,
        tool_calls=[_call(each) for each in turn.calls] or None,
        observation={"results": [_observed(each) for each in turn.results]} if turn.results else None,
        metrics=metrics or None,
    )


def _call(call: Json) -> Json:
    # A model can send arguments that are not an object.
    arguments = call["arguments"]
    if not isinstance(arguments, dict):
        arguments = {"input": arguments}
    return {"tool_call_id": call["id"], "function_name": call["tool"], "arguments": arguments}


def _observed(result: Json) -> Json:
    shown = [{"media_type": kind, "path": url} for kind, url in images(result) if kind in _IMAGE_TYPES]
    parts = [{"type": "text", "text": result["text"]}, *({"type": "image", "source": each} for each in shown)]
    return _present(
        source_call_id=result["id"],
        content=parts if shown else result["text"],
        extra={"is_error": True} if result["is_error"] else None,
    )


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}

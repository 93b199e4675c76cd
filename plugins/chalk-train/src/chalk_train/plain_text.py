"""Tools for a trainer that passes only text. They are offered and called in the form of Hermes and Qwen."""

import json
import re

from chalk_train.rollout import Json, Rollout, as_functions, first_messages

_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_HOW_TO_CALL = """\
These tools are available, one to a line:
<tools>
{tools}
</tools>
To use one, write <tool_call>{{"name": NAME, "arguments": {{...}}}}</tool_call>. A reply with no call ends your turn."""


def opening(rollout: Rollout, system_prompt: str | None) -> list[Json]:
    """The first messages, which describe the tools."""
    if rollout.run.tools:
        offer = _HOW_TO_CALL.format(tools="\n".join(map(json.dumps, as_functions(rollout.run.tools))))
        system_prompt = "\n\n".join(filter(None, [system_prompt, offer]))
    return first_messages(system_prompt, rollout.instructions)


async def respond_to(rollout: Rollout, text: str) -> list[Json]:
    """Like `Rollout.respond_to`, with every reply as a user's message."""
    message: Json = {"content": text}
    if rollout.run.tools:
        calls = [{"id": None, "function": _read_call(call)} for call in _CALL.findall(text)]
        message = {"content": _CALL.sub("", text).strip(), "tool_calls": calls}
    replies = []
    for reply in await rollout.respond_to(message):
        content = reply["content"]
        if reply["role"] == "tool":
            content = f"<tool_response>\n{content}\n</tool_response>"
        replies.append({"role": "user", "content": content})
    return replies


def _read_call(text: str) -> Json:
    """A call that cannot be read gets arguments for which the model is shown an error."""
    try:
        call = json.loads(text)
        return {"name": str(call["name"]), "arguments": call.get("arguments", {})}
    except (ValueError, KeyError, TypeError, RecursionError):
        return {"name": "unreadable", "arguments": [text]}

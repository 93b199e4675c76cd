"""Other models than the student, such as a simulated user. The host calls them, so the student cannot."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from chalk.proctor.host import host
from chalk.protocol.errors import ReplyRefused, UsageError
from chalk.protocol.requests import AskRole

_SPEAKERS = ("system", "user", "assistant")


@dataclass(frozen=True)
class Role:
    name: str

    async def reply(self, messages: Sequence[Mapping[str, str]], **options: object) -> str:
        """The text of its next message. `options` are fields of the request, such as `temperature` or `max_tokens`."""
        if not (isinstance(messages, list | tuple) and messages and all(map(_is_message, messages))):
            example = '[{"role": "user", "content": "Hello"}]'
            raise UsageError(f"`reply` takes a list of messages such as {example}, not {reprlib.repr(messages)}.")
        plain = [{"role": message["role"], "content": message["content"]} for message in messages]
        reply = await host.ask(AskRole(self.name, plain, options))
        if reply.refusal:
            raise ReplyRefused(reply.refusal)
        return reply.text


def model(role: str) -> Role:
    """The model that the user has named with `--role ROLE=PROVIDER/NAME`."""
    return Role(role)


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and message.get("role") in _SPEAKERS and isinstance(message.get("content"), str)

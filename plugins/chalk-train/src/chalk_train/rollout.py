"""One run, in the terms that every adapter needs."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Self

import chalk
from chalk.sdk import Fault, OpenRun, Result

Json = dict[str, Any]
Ask = Callable[[list[Json], list[Json]], Awaitable[Json]]
"""From the messages and the tools to the model's next message, all in OpenAI's form."""

_TRIES_TO_START = 3


class Rollout:
    def __init__(self, run: OpenRun, exits: contextlib.AsyncExitStack) -> None:
        self.run = run
        self.result: Result | None = None
        self._exits = exits

    @classmethod
    async def start(cls, arguments: str) -> Self:
        """Open an example's run, which the caller must `close`. Raises `Fault` if it fails to start again and again."""
        exits = contextlib.AsyncExitStack()
        for _ in range(_TRIES_TO_START - 1):
            with contextlib.suppress(Fault):
                return cls(await exits.enter_async_context(chalk.open_run(**json.loads(arguments))), exits)
        return cls(await exits.enter_async_context(chalk.open_run(**json.loads(arguments))), exits)

    async def close(self) -> None:
        await self._exits.aclose()

    @property
    def instructions(self) -> str:
        """Those of the step that has just begun."""
        return str(self.run.messages[-1]["content"])

    async def call(self, name: str, arguments: object, id: str | None = None) -> str:
        """What the model is shown for a call. `arguments` may still be JSON text."""
        if isinstance(arguments, str):
            with contextlib.suppress(ValueError, RecursionError):
                arguments = json.loads(arguments or "{}")
        if not isinstance(arguments, Mapping):
            problem = "The arguments must be a JSON object."
            await self.run.record_call(name, arguments, problem, is_error=True, id=id)
            return problem
        return (await self.run.call(name, arguments, id=id)).text

    async def end_step(self, answer: str | None = None) -> str | None:
        """The next step's instructions, or None once there is a result."""
        outcome = await self.run.end_step(answer)
        if isinstance(outcome, Result):
            self.result = outcome
            return None
        return outcome.instructions

    async def respond_to(self, message: Json) -> list[Json]:
        """Act on a message of the model's, and get those that it should see next. With no calls, it ends the step."""
        calls = message.get("tool_calls") or []
        await self.run.say(message.get("content") or "", reasoning=message.get("reasoning_content"))
        replies: list[Json] = []
        for call in calls:
            text = await self.call(call["function"]["name"], call["function"]["arguments"], call["id"])
            replies.append({"role": "tool", "tool_call_id": call["id"], "content": text})
        if not calls or self.run.stopped:
            instructions = await self.end_step()
            if instructions is not None:
                replies.append({"role": "user", "content": instructions})
        return replies

    async def converse(self, ask: Ask, system_prompt: str | None) -> None:
        """Let a model take every step."""
        messages = first_messages(system_prompt, self.instructions)
        tools = as_functions(self.run.tools)
        while self.result is None:
            message = await ask(messages, tools)
            messages += [message, *await self.respond_to(message)]

    async def finish(self) -> Result:
        """The result. The steps that the model did not get to are graded on its work as it stands."""
        while self.result is None:
            await self.end_step()
        return self.result


def first_messages(system_prompt: str | None, instructions: str) -> list[Json]:
    messages = [{"role": "user", "content": instructions}]
    if system_prompt:
        messages.insert(0, {"role": "system", "content": system_prompt})
    return messages


def as_functions(tools: Iterable[Json]) -> list[Json]:
    """From MCP's form of tools to OpenAI's."""
    functions = [
        {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["inputSchema"]}
        for tool in tools
    ]
    return [{"type": "function", "function": function} for function in functions]


def score_of(result: Result) -> float:
    """For a trainer that has no way to say "no reward" but an exception."""
    if result.score is None:
        raise Fault(f"{result.task} has no score: {result.error} See {result.dir}.")
    return result.score

"""A run on a server, with the members of a local `OpenRun`."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from chalk.sdk import FINISHED, Fault, NextStep, Result, StopReason, TokenSequence, ToolOutput, UsageError
from chalk_serve.client.connection import ConnectionLost, ServerConnection, Unsendable
from chalk_serve.protocol import Json


@dataclass(frozen=True)
class RemoteSnapshot:
    """It stays on its server. This handle can be pickled, and holds no token."""

    server: str
    id: str
    task: str
    step: int
    lost: list[str]
    not_kept: list[str]

    @property
    def path(self) -> NoReturn:
        raise UsageError("The snapshot is on the server, so it has no path here. Give open_run the snapshot itself.")


class RemoteRun:
    def __init__(self, server: str, connection: ServerConnection, task: str) -> None:
        self.messages: list[Json] = []
        self.tools: list[Json] = []
        self.result: Result | None = None
        self._server = server
        self._connection = connection
        self._task = task
        self._was_stopped = False
        self._is_closed = False
        self._ending = asyncio.Lock()
        self._grading: asyncio.Task[NextStep | Result] | None = None
        self._keeping_alive: asyncio.Task[None] | None = None
        connection.on_answer = self._take_in

    async def start(self, choice: Json) -> None:
        observation = (await self._connection.ask("reset", choice))["observation"]
        self._keeping_alive = asyncio.create_task(self._keep_alive(observation["idle_seconds"] / 4))

    async def close(self) -> None:
        self._is_closed = True
        if self._keeping_alive:
            self._keeping_alive.cancel()
        await self._connection.close()

    @property
    def dir(self) -> NoReturn:
        raise UsageError("The run's folder is on the server. The result's `dir` names it, within the server's runs/.")

    @property
    def stopped(self) -> bool:
        """As of the server's latest answer."""
        return bool(self._was_stopped or self.result or self._connection.lost)

    async def call(self, name: str, arguments: Mapping[str, Any] | None = None, *, id: str | None = None) -> ToolOutput:
        action = {"type": "call_tool", "tool_name": name, "arguments": arguments, "call_id": id}
        try:
            observation = await self._act(action, can_cancel=True)
        except Unsendable as error:
            return ToolOutput.of_text(str(error), is_error=True)
        if observation is None:
            return ToolOutput.of_text("The step is over.", is_error=True)
        return ToolOutput(observation["result"]["content"], observation["result"]["is_error"])

    async def record_call(
        self, name: str, arguments: object, output: str, *, is_error: bool = False, id: str | None = None
    ) -> None:
        call = {"tool_name": name, "arguments": arguments, "call_id": id}
        await self._act({"type": "record_call", **call, "output": output, "is_error": is_error})

    async def say(self, text: str, **details: object) -> None:
        await self._act({**details, "type": "say", "text": text})

    async def snapshot(self) -> RemoteSnapshot:
        observation = await self._act({"type": "snapshot"})
        if observation is None:
            raise self._connection.lost or UsageError("The run is over, so there is nothing to take a snapshot of.")
        return RemoteSnapshot(self._server, **observation["snapshot"])

    async def end_step(self, answer: str | None = None, *, stop_reason: str = FINISHED) -> NextStep | Result:
        async with self._ending:
            # A caller that gives up waiting and asks again means the same step, and must not hand in the next unseen.
            self._grading = self._grading or asyncio.create_task(self._grade(answer, stop_reason))
            grading = self._grading
            await asyncio.wait([grading])
            self._grading = None
            return grading.result()

    async def _grade(self, answer: str | None, stop_reason: str) -> NextStep | Result:
        observation = await self._act({"type": "end_step", "answer": answer, "stop_reason": stop_reason})
        if self.result:
            return self.result
        if observation:
            return NextStep(observation["step"], observation["instructions"], observation["score"])
        if self._is_closed:
            raise UsageError("The run is closed.")
        self.result = Result(self._task, "", stop_reason=StopReason.ERROR.value, error=str(self._connection.lost))
        return self.result

    async def _act(self, action: Json, *, can_cancel: bool = False) -> Json | None:
        """The observation, or None if the run is over. As in a local run, only `end_step` tells of a fault."""
        try:
            answer = await self._connection.ask("step", action, can_cancel=can_cancel)
        except ConnectionLost:
            return None
        return answer.get("observation")

    def _take_in(self, answer: Json) -> None:
        observation = answer.get("observation", {})
        self.messages += observation.get("messages", [])
        self.tools = observation.get("tool_schemas", self.tools)
        self._was_stopped = answer.get("metadata", {}).get("stopped", self._was_stopped)
        if "run_result" in observation:
            self.result = _result_from(observation["run_result"])

    async def _keep_alive(self, period: float) -> None:
        """While the caller waits for its model, the server must not take it for gone."""
        with contextlib.suppress(Fault):
            while True:
                await asyncio.sleep(period)
                await self._connection.ask("state", {})


def _result_from(shown: Json) -> Result:
    known = {field.name for field in dataclasses.fields(Result)}
    result = Result(**{name: value for name, value in shown.items() if name in known})
    if "sequences" in shown:
        result.sequences = [TokenSequence(**sequence) for sequence in shown["sequences"]]
    return result

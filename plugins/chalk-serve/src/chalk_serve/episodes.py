"""One client's runs, one after another, as OpenEnv's `reset`, `step` and `state`."""

import asyncio
import contextlib
import uuid

from chalk.sdk import NextStep, OpenRun, UsageError
from chalk_serve import messages
from chalk_serve.errors import RequestError
from chalk_serve.protocol import Code, Json
from chalk_serve.results import disclosed
from chalk_serve.served_tasks import ServedTasks


class Episodes:
    def __init__(self, served: ServedTasks, idle_seconds: float) -> None:
        self._served = served
        self._idle_seconds = idle_seconds
        self._run: OpenRun | None = None
        self._exits = contextlib.AsyncExitStack()
        self._resetting = asyncio.Lock()
        self._episode_id: str | None = None
        self._step_count = 0
        self._messages_sent = 0

    @property
    def run(self) -> OpenRun:
        if self._run is None:
            raise RequestError(
                "There is no run. Start one with reset. A run is removed when its connection closes, and after "
                f"{self._idle_seconds:g} s of silence.",
                Code.SESSION_ERROR,
            )
        return self._run

    async def close(self) -> None:
        self._run = None
        await self._exits.aclose()

    async def answer(self, message: messages.ClientMessage) -> Json:
        match message.type:
            case "reset":
                return await self._reset(messages.ResetRequest.model_validate(message.data))
            case "step":
                action = messages.StepRequest.model_validate({"action": message.data}).action
                self._step_count += 1
                try:
                    return await self._step(action)
                except UsageError as error:
                    raise RequestError(str(error)) from None
            case "state":
                return {"type": "state", "data": {"episode_id": self._episode_id, "step_count": self._step_count}}
        raise RequestError(f"Unknown message type {message.type!r}.", Code.UNKNOWN_TYPE)

    async def call_tool(self, action: messages.CallToolAction) -> Json:
        """The result has the fields of fastmcp's, which OpenEnv's own servers send."""
        output = await self._unfinished_run().call(action.tool_name, action.arguments, id=action.call_id)
        return {"content": output.content, "data": output.text, "is_error": output.is_error}

    async def _reset(self, choice: messages.ResetRequest) -> Json:
        opening = self._served.open_run(choice)
        async with self._resetting:
            await self.close()
            try:
                run = await self._exits.enter_async_context(opening)
            except UsageError as error:
                if choice.row is None and choice.snapshot is None:
                    raise  # The id was checked, so the mistake is in the server's project.
                raise RequestError(str(error)) from None
            self._run = run
        self._episode_id = choice.episode_id or str(uuid.uuid4())
        self._step_count = 0
        self._messages_sent = 0
        *_, instructions = (message["content"] for message in run.messages if message["role"] == "user")
        observation = {"instructions": instructions, "tool_schemas": run.tools, "idle_seconds": self._idle_seconds}
        return self._observe(observation | self._new_messages())

    async def _step(self, action: messages.Action) -> Json:
        match action:
            case messages.ListToolsAction():
                tools = [_as_openenv_describes(tool) for tool in self.run.tools]
                return self._observe({"tools": tools})
            case messages.CallToolAction():
                result = await self.call_tool(action)
                return self._observe({"tool_name": action.tool_name, "result": result, "error": None})
            case messages.RecordCallAction():
                await self._unfinished_run().record_call(
                    action.tool_name, action.arguments, action.output, is_error=action.is_error, id=action.call_id
                )
                return self._observe({})
            case messages.SayAction():
                given = {name: value for name, value in action if name not in ("type", "metadata")}
                await self._unfinished_run().say(**given)
                return self._observe(self._new_messages())
            case messages.SnapshotAction():
                return await self._snapshot()
            case messages.EndStepAction():
                return await self._end_step(action)

    async def _snapshot(self) -> Json:
        snapshot = await self._unfinished_run().snapshot()
        about = {"task": snapshot.task, "step": snapshot.step, "lost": snapshot.lost, "not_kept": snapshot.not_kept}
        return self._observe({"snapshot": {"id": self._served.keep(snapshot), **about}})

    async def _end_step(self, action: messages.EndStepAction) -> Json:
        outcome = await self._unfinished_run().end_step(action.answer, stop_reason=action.stop_reason)
        observation = self._new_messages()
        if isinstance(outcome, NextStep):
            # The step's own score is no reward, so that the rewards of a run add up to its score.
            observation |= {"step": outcome.number, "instructions": outcome.instructions, "score": outcome.score}
            return self._observe(observation | {"tool_schemas": self.run.tools})
        observation["run_result"] = await asyncio.to_thread(disclosed, outcome)
        if outcome.score is None:
            # A reward of None would not do, because a trainer's `reward or 0.0` makes a 0 of it.
            raise RequestError(observation["run_result"]["error"], Code.NO_SCORE, observation=observation)
        return self._observe(observation, reward=outcome.score)

    def _unfinished_run(self) -> OpenRun:
        if self.run.result:
            raise RequestError("The run is over. Start another with reset.", Code.RUN_OVER)
        return self.run

    def _new_messages(self) -> Json:
        new = self.run.messages[self._messages_sent :]
        self._messages_sent += len(new)
        return {"messages": new}

    def _observe(self, observation: Json, reward: float | None = None) -> Json:
        metadata = {"stopped": self.run.stopped}
        data = {"observation": observation, "reward": reward, "done": reward is not None, "metadata": metadata}
        return {"type": "observation", "data": data}


def _as_openenv_describes(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool.get("description") or "", "input_schema": tool["inputSchema"]}

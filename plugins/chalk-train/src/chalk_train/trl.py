"""Tasks for TRL's `GRPOTrainer`."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from chalk import blocking
from chalk.sdk import Fault, UsageError
from chalk_train.examples import Folder, examples
from chalk_train.rollout import Json, Rollout, first_messages, score_of
from chalk_train.signatures import describe_as

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Tasks:
    """Give `GRPOTrainer` its `rows` as the dataset, `environments` as the factory, and `reward` as the reward function.

    TRL ends a rollout at the model's first message with no tool call. So for tasks of several steps set `multi_step`,
    which adds the tool `finish_step`. The other arguments are those of `chalk_train.examples.examples`.
    """

    def __init__(self, project: Folder = None, *names: str, multi_step: bool = False, **options: Any) -> None:
        self.rows: list[Json] = []
        self.environments: dict[str, type[Environment]] = {}
        """One for each set of tools, which a row names in its column `environment`."""
        self._has_scored = False
        for example in examples(project, *names, **options):
            name = ",".join(tool["name"] for tool in example.task.tools)
            if name not in self.environments:
                self.environments[name] = _environment_with(example.task.tools, multi_step)
            # TRL appends what `reset` returns to the last message.
            prompt = first_messages(example.task.system_prompt, "")
            self.rows.append({"prompt": prompt, "task": example.task.id, "chalk": example.run, "environment": name})

    def reward(
        self, completions: Sequence[Sequence[Json]], environments: Sequence["Environment"], **_: object
    ) -> list[float | None]:
        """Grade a batch. A run that met a fault gets None, which TRL leaves out of its group."""
        return blocking.wait(self._grade_all(completions, environments))

    async def _grade_all(
        self, completions: Sequence[Sequence[Json]], environments: Sequence["Environment"]
    ) -> list[float | None]:
        grading = [each._grade(messages[-1]) for each, messages in zip(environments, completions, strict=True)]
        rewards: list[float | None] = []
        faults = []
        for outcome in await asyncio.gather(*grading, return_exceptions=True):
            if isinstance(outcome, Fault):
                _log.warning("A rollout gets no reward. %s", outcome)
                faults.append(outcome)
                rewards.append(None)
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                self._has_scored = True
                rewards.append(outcome)
        if faults and not self._has_scored:
            raise Fault(f"No run of the first batch has a score. {faults[0]}")
        return rewards


class Environment:
    """One rollout at a time. TRL offers each public method but `reset` to the model as a tool."""

    _multi_step = False

    def __init__(self) -> None:
        self._rollout: Rollout | None = None
        self._fault = Fault("The run was never started.")
        self._in_order = asyncio.Lock()

    def reset(self, chalk: str, **_: object) -> str:
        """Start the run of a row, and give its first instructions."""
        return blocking.wait(self._start(chalk))

    async def _start(self, arguments: str) -> str:
        await self._close()
        try:
            self._rollout = await Rollout.start(arguments)
        except Fault as fault:
            self._fault = fault
            return "The task could not be started."
        return self._rollout.instructions

    async def _close(self) -> None:
        if self._rollout:
            await self._rollout.close()
        self._rollout = None

    def _started(self) -> Rollout:
        if self._rollout is None:
            raise self._fault
        return self._rollout

    async def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """TRL makes all of a batch's calls at once, on a loop of its own. Those of one rollout keep their order."""
        async with self._in_order:
            return await asyncio.to_thread(blocking.wait, work)

    async def _grade(self, last_message: Mapping[str, Any]) -> float:
        rollout = self._started()
        try:
            answer = last_message.get("content") if last_message.get("role") == "assistant" else None
            has_next_step = await rollout.end_step(answer) is not None
            if has_next_step and not self._multi_step:
                raise UsageError("The task has more than one step, which TRL can reach only with `multi_step=True`.")
            return score_of(await rollout.finish())
        finally:
            await self._close()


class _MultiStepEnvironment(Environment):
    _multi_step = True

    async def finish_step(self, answer: str = "") -> str:
        """End the present step of the task, and get the next.

        Args:
            answer: Your answer or reply, if the step asks for one.
        """
        instructions = await self._wait_for(self._started().end_step(answer))
        return "The task is over." if instructions is None else instructions


def _environment_with(tools: Sequence[Json], multi_step: bool) -> type[Environment]:
    base = _MultiStepEnvironment if multi_step else Environment
    if multi_step and any(tool["name"] == "finish_step" for tool in tools):
        raise UsageError("`multi_step` adds the tool finish_step, so a task cannot have one of that name.")
    # TRL knows a tool by its function's name, so the prefix only keeps it apart from members such as `reset`.
    methods = {f"tool_{tool['name']}": _method_for(tool) for tool in tools}
    return type("ChalkEnvironment", (base,), methods)


def _method_for(tool: Json) -> Callable[..., Any]:
    async def method(self: Environment, /, **arguments: object) -> str:
        return await self._wait_for(self._started().call(tool["name"], arguments))

    describe_as(method, tool)
    return method

"""Chalk's tasks as a taskset for verifiers, which finds a taskset, its harness and its env in a module's `__all__`."""

from collections.abc import Iterator
from typing import Any

import openai
import verifiers.v1 as vf

from chalk_train.examples import examples
from chalk_train.rollout import Json, Rollout, score_of

__all__ = ["ChalkEnv", "ChalkHarness", "ChalkTaskset"]

_rollouts: dict[str, Rollout] = {}
"""Those that are open, by the id of their trace."""


class ChalkConfig(vf.TasksetConfig):
    project: str | None = None
    """A folder of tasks, by default the project around the current folder."""
    names: list[str] = []
    """Ids or patterns that choose tasks, as for `chalk run`."""
    rows: list[dict[str, Any]] | None = None
    """Rows for the one dataset in `names`, in place of its own."""
    seed: int = 0
    repeats: int = 1
    settings: dict[str, Any] = {}
    """Any of Chalk's, such as `backend`."""


class ChalkData(vf.TaskData):
    run: str


class ChalkTask(vf.Task[ChalkData]):
    async def setup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        _rollouts[trace.id] = await Rollout.start(self.data.run)

    @vf.reward
    async def chalk(self, trace: vf.Trace) -> float:
        """With no score this raises, which makes the trace an error."""
        result = await _rollouts[trace.id].finish()
        trace.record_metrics(result.metrics)
        return score_of(result)


class ChalkTaskset(vf.Taskset[ChalkTask, ChalkConfig]):
    def load(self) -> Iterator[ChalkTask]:
        config = self.config
        options = {"rows": config.rows, "seed": config.seed, "repeats": config.repeats}
        for example in examples(config.project, *config.names, **options, **config.settings):
            task = example.task
            # The instructions are known only once the sandbox is set up.
            data = ChalkData(name=task.id, prompt="", system_prompt=task.system_prompt, run=example.run)
            yield ChalkTask(data, config.task)


class ChalkHarness(vf.Harness[vf.HarnessConfig]):
    """A chat loop in this process. Every tool runs in Chalk's sandbox, so verifiers' own runtime is left unused."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: ChalkData,
    ) -> vf.ProgramResult:
        async def ask(messages: list[Json], tools: list[Json]) -> Json:
            answer = await client.chat.completions.create(
                model=ctx.model, messages=messages, tools=tools or openai.omit
            )
            return dict(answer.choices[0].message.model_dump(exclude_none=True))

        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            try:
                await _rollouts[trace.id].converse(ask, data.system_prompt)
            except openai.BadRequestError:
                # Later than the first turn, it is a limit or a full context. The work is then graded as it stands.
                if not trace.num_turns:
                    raise
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")

    async def cleanup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        if trace.id in _rollouts:
            await _rollouts.pop(trace.id).close()


class ChalkEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    """The default runtime of verifiers would rent a cloud sandbox for each rollout."""


class ChalkEnv(vf.Env[ChalkEnvConfig]):
    async def run(self, task: ChalkTask, agents: vf.Agents) -> None:
        await agents.agent.run(task)

"""A run: its transcript, its budget, its seed, and every sandbox that it opens."""

import asyncio
import contextlib
import dataclasses
import errno
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from chalk.author.task import Limits
from chalk.engine import events
from chalk.engine.budget import Budget
from chalk.engine.conditions import conditions_of
from chalk.engine.contracts.agent import Agent
from chalk.engine.contracts.backend import SandboxSpec
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.desk import Desk
from chalk.engine.fitting import fit_to_machine
from chalk.engine.runner import Runner
from chalk.engine.sandbox import Sandbox
from chalk.engine.scoring import mean_metrics
from chalk.engine.settings import Settings
from chalk.engine.store import FORMAT, RESULT, Result, write_json
from chalk.engine.transcript import Transcript
from chalk.protocol.errors import Fault, describe, traceback_of
from chalk.protocol.layout import Identity
from chalk.protocol.reasons import StopReason
from chalk.runtime.admission import Place
from chalk.runtime.mounts import hosts_file
from chalk.runtime.notices import warn

T = TypeVar("T")
_SEED_BITS = 53  # These are too many to guess, and few enough for every reader of JSON.
_FULL_DISK_PATIENCE_S = 60
_MAX_BUGS = 20


class Run:
    """A context manager. Each `begin` opens a transcript, for a try of a task or for a stage of a ticket.

    A transcript ends with `finish` or `fail`, which store a result, or with `give_up`, which leaves room for another
    try. A sandbox may stay open from one transcript to the next.
    """

    def __init__(self, runner: Runner, settings: Settings, budget: Budget | None = None) -> None:
        self.runner = runner
        self.settings = settings
        self.budget = budget or Budget()
        self.seed = secrets.randbits(_SEED_BITS) if settings.seed is None else settings.seed
        self.place: Place | None = None
        """Its place among the runs on this machine, when it last had a sandbox there."""
        self._sandboxes: list[Sandbox] = []
        self._log: Transcript | None = None
        self._backend: str | None = None
        self._sandbox_conditions: dict[str, object] = dict.fromkeys(
            ("image_id", "oci_runtime", "memory_limit_mb", "disk_limit_mb")
        )

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        if self._log:
            self._log.close()

    # The transcript and the result.

    @property
    def log(self) -> Transcript:
        assert self._log, "the run has not begun"
        return self._log

    @property
    def steps(self) -> Sequence[Mapping[str, Any]]:
        """Those that have been graded since `begin`."""
        return self._result.steps

    async def begin(self, folder: Path, name: str, number: int, task: TaskSpec | None = None) -> None:
        settings = self.settings
        self.__exit__()
        try:
            self._log = await _when_there_is_room(lambda: Transcript(folder))
        except OSError as error:
            raise Fault(f"Cannot store a run in {folder}: {error.strerror}. Fix that, then run it again.") from None
        self._started_at = time.monotonic()
        self._bugs = 0
        self._result = Result(name, str(folder), number=number, agent=settings.agent, model=settings.model)
        self._result.seed = self.seed
        if task and task.identity is Identity.ROOT:
            self._result.isolation = "weaker"
        self.budget.start_try()
        self.log.record(events.RunStart(FORMAT, name, number, settings.agent, settings.model))
        if task and (task.student_data or task.root_data or task.judge_data):
            self._result.conditions = await asyncio.to_thread(conditions_of, settings, task)  # It may list many files.
        else:
            self._result.conditions = conditions_of(settings, task)

    def describe(self, **fields: Any) -> None:
        """Set fields of the result that only the job knows."""
        self._result = dataclasses.replace(self._result, **fields)

    def start_step(self) -> None:
        self.log.record(events.StepStart(len(self.steps) + 1))

    def end_step(
        self,
        score: float,
        stop_reason: str,
        details: object,
        weight: float = 1.0,
        metrics: Mapping[str, float] = {},
        **more: object,
    ) -> None:
        step: dict[str, Any] = {"score": score, "stop_reason": str(stop_reason), "details": details}
        step |= {"weight": weight, "metrics": dict(metrics), **more}
        self._result.steps.append(step)
        self.log.record(events.StepEnd(len(self.steps)), **step)

    def record_blame(self, party: str, evidence: Sequence[str]) -> None:
        self._result.evidence = list(evidence)
        self.log.record(events.Blamed(party, evidence))

    def record_bug(self, error: BaseException) -> None:
        """Keep the traceback of an exception that is not one of Chalk's own errors."""
        traceback = traceback_of(error)
        if traceback and self._bugs < _MAX_BUGS:
            self._bugs += 1
            self.log.record(events.Bug(traceback))

    async def finish(self, score: float) -> Result:
        reasons = (step["stop_reason"] for step in self.steps if step["stop_reason"] != StopReason.FINISHED)
        stop_reason = next(reasons, StopReason.FINISHED.value)
        metrics = mean_metrics(self.steps)
        return await self._store(status="scored", score=score, stop_reason=stop_reason, metrics=metrics)

    async def fail(self, error: str) -> Result:
        return await self._store(error=error, stop_reason=StopReason.ERROR.value)

    def give_up(self, error: str) -> None:
        self.log.record(events.RunEnd("error", None, error))
        self.log.close()

    async def _store(self, **outcome: Any) -> Result:
        spent = self.budget.take_unreported()
        roles = spent.of_tasks_roles()
        input_tokens = spent.total.input_tokens - sum(usage.input_tokens for usage in roles.values())
        output_tokens = spent.total.output_tokens - sum(usage.output_tokens for usage in roles.values())
        result = dataclasses.replace(
            self._result,
            **outcome,
            tokens=input_tokens + output_tokens,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            roles={name: usage.as_numbers() for name, usage in roles.items()},
            cost_usd=round(spent.total.cost_usd, 8),
            cost_note=spent.total.cost_note,
            models=sorted(spent.models),
            seconds=round(time.monotonic() - self._started_at, 4),
            backend=self._backend,
            conditions=self._result.conditions | self._sandbox_conditions,
        )
        self.log.record(events.RunEnd(result.status, result.score, result.error))
        try:
            await _when_there_is_room(self.log.flush)
            await _when_there_is_room(lambda: write_json(self.log.dir / RESULT, result.as_json()))
        except OSError as error:
            message = f"The run could not be stored in {self.log.dir}: {describe(error)}"
            return dataclasses.replace(result, status="error", score=None, stop_reason="error", error=message)
        finally:
            self.log.close()
        return result

    # Sandboxes.

    @contextlib.asynccontextmanager
    async def open_sandbox(self, spec: SandboxSpec, agent: Agent | None = None) -> AsyncIterator[Sandbox]:
        """Start a sandbox, with what `agent` brings into it, and remove it when the block ends."""
        name = await self.runner.choose_backend(spec)
        backend = self.runner.backend(name)
        mounts = spec.mounts
        if agent and type(agent).mounts is not Agent.mounts:
            mounts += tuple(await asyncio.to_thread(agent.mounts, backend.platform))
        if spec.hosts and backend.host_mounts and spec.identity is not Identity.ROOT:
            mounts += (await asyncio.to_thread(hosts_file, spec.hosts),)  # Only a root student may write its own.
        spec = dataclasses.replace(spec, mounts=mounts, hidden=(*spec.hidden, spec.project, self.log.dir.parent.parent))
        spec = dataclasses.replace(spec, run_id=id(self))
        if backend.memory_size:
            spec = fit_to_machine(spec, backend.memory_size)
        if spec.has_student:
            self._backend = name
        async with contextlib.AsyncExitStack() as stack:
            # A run that waited for a second sandbox while it held its first could wait for ever.
            if backend.uses_this_machine and not self._sandboxes:
                self.place = await stack.enter_async_context(self.runner.admission.admit(spec.quota.declared_memory))
            sandbox = await stack.enter_async_context(Sandbox.start(backend, spec))
            sandbox.report_to(self)
            if not self._sandboxes:
                self._sandbox_conditions = {
                    "image_id": sandbox.image_id,
                    "oci_runtime": sandbox.oci_runtime,
                    "memory_limit_mb": spec.quota.memory >> 20,
                    "disk_limit_mb": spec.quota.disk >> 20,
                }
            self._sandboxes.append(sandbox)
            stack.callback(self._sandboxes.remove, sandbox)
            yield sandbox

    @contextlib.asynccontextmanager
    async def open_desk(
        self,
        spec: SandboxSpec,
        agent: Agent | None = None,
        *,
        settings: Settings | None = None,
        limits: Limits = Limits(),  # noqa: B008
        tools: Mapping[str, str] = {},
    ) -> AsyncIterator[Desk]:
        """Put an agent in a new sandbox, with every plugin's services."""
        settings = settings or self.settings
        services = await self.runner.services()
        async with self.open_sandbox(spec, agent) as sandbox, contextlib.AsyncExitStack() as stack:
            desk = Desk(self, sandbox, agent, settings, limits, tools)
            passed = {name: os.environ[name] for name in settings.pass_env if name in os.environ}
            if passed:
                await sandbox.set_env(passed)
            for name, service in services.items():
                desk.services[name] = await stack.enter_async_context(service(desk))
            yield desk

    @property
    def backend(self) -> str | None:
        """The name of the backend of its latest sandbox that is not a service's."""
        return self._backend


async def _when_there_is_room(write: Callable[[], T]) -> T:
    """Wait out a disk that is full for a moment, as while a trainer replaces a checkpoint."""
    for _ in range(_FULL_DISK_PATIENCE_S):
        try:
            return write()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        warn("The disk that runs are stored on is full. Waiting for room.")
        await asyncio.sleep(1)
    return write()

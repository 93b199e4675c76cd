"""One run of a task, from a fresh sandbox to its score."""

import asyncio
import contextlib
import dataclasses
import functools
import math
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from chalk.engine.contracts.agent import FINISHED, Agent, Prompt
from chalk.engine.contracts.backend import SandboxSpec
from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.contracts.transport import GitTransport
from chalk.engine.desk import Desk
from chalk.engine.registry import registry
from chalk.engine.runner import Runner, make_agent
from chalk.engine.sandbox import Sandbox, Unresponsive
from chalk.engine.specs import task_spec
from chalk.engine.store import Result, RunLog, Usage
from chalk.protocol import layout
from chalk.protocol.errors import Fault, SandboxLost, Stop, Transient, describe
from chalk.protocol.layout import Identity
from chalk.runtime import Mount, venvs

_JUDGE_GRACE_S = 10
_Gate = Callable[[], Awaitable[object]]


async def run_job(runner: Runner, job: Job, agent: Agent | None = None, gate: _Gate | None = None) -> Result:
    """Run a job and store its result. A fault is a result too, after any retries that might help.

    Each step waits for `gate` before its clock starts.
    """
    task, settings = job.task, job.settings
    about = {"task": task.id, "number": job.number, "agent": settings.agent, "model": settings.model}
    tries_left, spent = 0 if agent else settings.retries, Usage()
    while True:
        result = Result(**about, dir=str(job.dir), isolation="weaker" if task.identity is Identity.ROOT else "full")
        with RunLog(job.dir, **about) as log:
            log.usage = spent  # a retry draws on the same budget
            try:
                await _run(runner, job, agent or make_agent(settings), log, result, gate)
                result.status, result.score = "scored", task.course.score(result.steps)
                reasons = (step["stop_reason"] for step in result.steps)
                result.stop_reason = next((reason for reason in reasons if reason != FINISHED), FINISHED)
            except Exception as error:
                result.error, result.stop_reason = describe(error), "error"
                if isinstance(error, Transient) and tries_left:
                    log.emit("run_end", status="error", score=None, error=result.error)
                    tries_left -= 1
                    continue
            return log.finish(result)


async def _run(runner: Runner, job: Job, agent: Agent, log: RunLog, result: Result, gate: _Gate | None) -> None:
    task = job.task
    spec, transport = await plan(runner, job)
    how: dict[str, Any] = {"agent": agent, "limits": task.limits, "tools": task.tools}
    async with runner.open_desk(spec, log, settings=task.course.narrow(job.settings), **how) as desk:
        result.backend = desk.backend
        steps = await _set_up(desk, task, transport)
        wreck: dict[str, Any] | None = None  # a student that wrecks the sandbox gets zeros, and never an error
        for index, step in enumerate(steps):
            if gate and not wreck:
                await gate()
            log.emit("step_start", step=index + 1)
            try:
                graded = wreck or await _take_step(desk, task, index, step)
            except Stop as stop:
                graded = wreck = _zero(stop.reason, str(stop.__cause__ or stop))
            except SandboxLost:
                if not (desk.acted and (await desk.sandbox.remove()).out_of_memory):
                    raise
                graded = wreck = _zero("memory", "It ran out of memory or disk.")
            result.steps.append(graded)
            log.emit("step_end", step=index + 1, **graded)
            if task.course.is_over(result.steps):
                return


def _zero(reason: str, cause: str) -> dict[str, Any]:
    return {"score": 0.0, "stop_reason": reason, "details": f"The student broke the sandbox. {cause}"}


async def plan(runner: Runner, job: Job) -> tuple[SandboxSpec, GitTransport | None]:
    """Choose a backend and build all that the job needs, or refuse it. Nothing is spent yet."""
    task, settings = job.task, job.settings
    spec = task_spec(task, settings)
    platform = runner.backend(await runner.choose_backend(spec)).platform
    mounts = [Mount(task.code, layout.CODE)] if task.code else []
    wanted = [(venvs.root_dependencies, task.requirements, layout.DEPENDENCIES)] if task.requirements else []
    if settings.student_dependencies or not (spec.image or spec.dockerfile):
        wanted.append((venvs.judge_venv, settings.student_dependencies, layout.JUDGE_VENV))
    for build, packages, target in wanted:
        building = functools.partial(asyncio.to_thread, build, packages, platform)
        mounts.append(Mount(await runner.once((target, platform, *packages), building), target))
    transport = None
    if task.repo:
        transport = registry().load("git_transports", settings.git_transport, "git transport")(task.repo)
        mounts += await transport.prepare()
    return dataclasses.replace(spec, mounts=(*spec.mounts, *mounts)), transport


async def _set_up(desk: Desk, task: TaskSpec, transport: GitTransport | None) -> list[dict[str, Any]]:
    sandbox = desk.sandbox
    if transport:
        await transport.deliver(sandbox)
    if task.student_data:
        await sandbox.upload(task.student_data, sandbox.spec.workdir, root=True, skip=layout.NOT_DATA)
    if task.root_data:
        await sandbox.upload(task.root_data, layout.ROOT_DATA, root=True, private=True, skip=layout.NOT_DATA)
    venv = any(mount.target == layout.JUDGE_VENV for mount in sandbox.spec.mounts)
    load = {"target": task.target, "row": task.row, "known_tools": task.known_tools, "venv": venv}
    steps: list[dict[str, Any]] = await _call_author(desk, "load_task", task.limits.setup_seconds, **load)
    return steps


async def _take_step(desk: Desk, task: TaskSpec, index: int, step: dict[str, Any]) -> dict[str, Any]:
    with _blame_student(desk.acted):
        await task.course.before_turn(desk, index)
    reply = await desk.take_turn(Prompt(step["instructions"], task.system_prompt, step["solution"]))
    await _clear_for_grading(desk.sandbox, task, index, keep_alive=bool(step["keep_alive"]))
    seconds = task.limits.judge_seconds
    with _blame_student(task.identity is Identity.ROOT):  # root can reach whatever the judge stands on
        verdict = await _call_author(
            desk, "judge", seconds + _JUDGE_GRACE_S, step=index, answer=reply.text, seconds=seconds
        )
    if not math.isfinite(score := float(verdict["value"])):
        raise Fault("The judge's score is not a finite number.")
    return {"score": score, "stop_reason": reply.stop_reason, "details": verdict["details"]}


async def _clear_for_grading(sandbox: Sandbox, task: TaskSpec, index: int, *, keep_alive: bool) -> None:
    for upload in (uploads := task.judge_data[index] if task.judge_data else ()):
        upload.source.stat()  # missing on the host is a fault, and must not pass for sabotage below
    with _blame_student():
        await sandbox.end_turn(keep_alive=keep_alive)
        for n, upload in enumerate(uploads):
            is_first = all(earlier.target != upload.target for earlier in uploads[:n])
            await sandbox.upload(upload.source, upload.target, root=True, replace=is_first)


@contextlib.contextmanager
def _blame_student(could_cause: bool = True) -> Iterator[None]:
    """A fault that the student could cause must not spare it a zero."""
    try:
        yield
    except Fault as fault:
        if isinstance(fault, SandboxLost) or not could_cause:
            raise
        raise Stop("sabotage") from fault


async def _call_author(desk: Desk, service: str, timeout_s: float, **arguments: object) -> Any:
    """Run some of the author's code in the sandbox, and keep what it printed."""
    try:
        return await desk.sandbox.call(service, timeout_s, **arguments)
    finally:
        if not (task := asyncio.current_task()) or not task.cancelling():
            with contextlib.suppress(Unresponsive, SandboxLost):
                if printed := await desk.sandbox.call("printed", _JUDGE_GRACE_S):
                    desk.log.emit("log", text=printed)

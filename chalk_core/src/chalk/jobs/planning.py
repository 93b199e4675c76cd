"""Making ready all that a job's sandbox needs, before anything is spent."""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from chalk.engine.contracts.backend import SandboxSpec
from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.contracts.transport import GitTransport
from chalk.engine.registry import registry
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.jobs.specs import task_spec
from chalk.protocol import layout
from chalk.runtime import Mount, cache, venvs


async def refusals(runner: Runner, tasks: Iterable[TaskSpec]) -> dict[str, str]:
    """Why no backend can run a task, by its id, as far as can be told with nothing built."""
    reasons = {}
    for task in tasks:
        for each in (task, *task.course.judges_tasks(task)):
            for spec in _sandboxes_of(each, runner.settings):
                reason = await runner.refusal(spec)
                if reason:
                    reasons[task.id] = reason
    return reasons


def _sandboxes_of(task: TaskSpec, settings: Settings) -> list[SandboxSpec]:
    """The student's, and then those of its services."""
    spec = task_spec(task, settings)
    if not task.services:
        return [spec]
    from chalk.jobs.services.planning import ServicePlan

    services = ServicePlan(task.services, spec, settings)
    return [services.students_sandbox, *services.sandboxes.values()]


async def plan(runner: Runner, job: Job) -> tuple[SandboxSpec, GitTransport | None]:
    """Choose a backend and build all that the job needs, or refuse it."""
    task = job.task
    settings = job.settings
    for judges_task in task.course.judges_tasks(task):
        await plan(runner, dataclasses.replace(job, task=judges_task))
    spec, *others = _sandboxes_of(task, settings)
    platform = runner.backend(await runner.choose_backend(spec)).platform
    for other in others:
        await runner.choose_backend(other)

    async def venv(build: Callable[[Sequence[str], str | None], Path], packages: Sequence[str], target: str) -> Mount:
        building = functools.partial(asyncio.to_thread, build, packages, platform)
        return Mount(await runner.once((target, platform, *packages), building), target)

    mounts = list(spec.mounts)
    if task.code:
        if not task.code.exists():
            await asyncio.to_thread(cache.rebuild, task.code)
        mounts.append(Mount(task.code, layout.CODE))
    if task.requirements:
        mounts.append(await venv(venvs.root_dependencies, task.requirements, layout.DEPENDENCIES))
    packages = settings.student_dependencies
    if task.student_dependencies is not None:
        packages = list(task.student_dependencies)
    if packages or not (spec.image or spec.dockerfile):
        mounts.append(await venv(venvs.judge_venv, packages, layout.JUDGE_VENV))
    transport = None
    if task.repo:
        names = [entry.name for entry in registry().all("git_transports")]
        name = settings.git_transport or next(iter(names), "")
        transport = registry().load("git_transports", name, "git transport")(task.repo)
        mounts += await transport.prepare()
    spec = dataclasses.replace(spec, mounts=tuple(mounts))
    if task.build_cmd:
        from chalk.jobs.building import with_build

        spec = await with_build(runner, job, spec, transport)
    return spec, transport

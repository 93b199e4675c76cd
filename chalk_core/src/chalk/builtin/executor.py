"""Running jobs on this machine, and the parts of that which other executors share."""

import asyncio
import contextlib
import functools
import itertools
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator

from chalk.builtin.batch import Batch
from chalk.builtin.building import Pipeline, slow_image
from chalk.builtin.selection import by_reason
from chalk.engine.contracts.task import Job
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.engine.store import Result
from chalk.jobs.planning import plan, refusals
from chalk.jobs.retries import run_job
from chalk.protocol.errors import ChalkError, Fault, UsageError

_MAX_REFUSALS = 10


def default_at_once() -> int:
    return 2 * (os.cpu_count() or 1)


async def execute_here(jobs: Iterable[Job], settings: Settings, at_once: int | None) -> AsyncGenerator[Result, None]:
    at_once = at_once or default_at_once()
    jobs = _repeatable(jobs)
    samples = _samples(jobs)
    slow_images = {slow_image(job.task, pull=settings.pull) for job in samples} - {None}
    async with Runner(settings) as runner, contextlib.AsyncExitStack() as stack:
        prepare = functools.partial(plan, runner)
        if len({(job.task.image, job.task.dockerfile) for job in samples}) > 1:
            refused = await refusals(runner, (job.task for job in samples))
            if refused:
                raise Fault(by_reason(refused))
        if len(slow_images) > 1:
            await check_all([job for job in samples if not slow_image(job.task, pull=settings.pull)], prepare)
            jobs = list(jobs)
            pipeline = Pipeline(runner, jobs)
            await stack.enter_async_context(pipeline.building())
            results = as_finished(jobs, lambda _: pipeline.run_next(), lambda: at_once)
        else:
            await check_all(samples, prepare)
            results = as_finished(jobs, functools.partial(run_job, runner), lambda: at_once)
        async with contextlib.aclosing(results):
            async for result in results:
                yield result


def _samples(jobs: Iterable[Job]) -> list[Job]:
    if isinstance(jobs, Batch):
        return jobs.samples()
    one_of_each_task = {job.task.id: job for job in jobs}
    return list(one_of_each_task.values())


def _repeatable(jobs: Iterable[Job]) -> Iterable[Job]:
    """A batch is left as it is, since it makes its jobs only as they are needed."""
    if isinstance(jobs, Iterator):
        return list(jobs)
    return jobs


async def check_all(jobs: Iterable[Job], check: Callable[[Job], Awaitable[object]]) -> Iterable[Job]:
    """Check one job of each kind before anything is spent, and raise the refusals together. Returns the jobs."""
    jobs = _repeatable(jobs)
    waiting = iter(_samples(jobs))
    errors: list[ChalkError] = []

    async def work() -> None:
        for job in waiting:
            if len(errors) >= _MAX_REFUSALS:
                return
            try:
                await check(job)
            except ChalkError as error:
                errors.append(error)

    await asyncio.gather(*(work() for _ in range(os.cpu_count() or 1)))
    if errors:
        kind = UsageError if isinstance(errors[0], UsageError) else Fault
        raise kind("\n".join(dict.fromkeys(map(str, errors))))
    return jobs


async def as_finished(
    jobs: Iterable[Job], run: Callable[[Job], Awaitable[Result]], capacity: Callable[[], int]
) -> AsyncGenerator[Result, None]:
    """Keep `capacity()` jobs running, and yield each result. Closing this cancels the rest."""
    running: set[asyncio.Future[Result]] = set()
    waiting = iter(jobs)
    try:
        while True:
            starting = itertools.islice(waiting, max(0, capacity() - len(running)))
            running |= {asyncio.ensure_future(run(job)) for job in starting}
            if not running:
                return
            done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for finished in done:
                yield finished.result()
    finally:
        for unfinished in running:
            unfinished.cancel()
        await asyncio.gather(*running, return_exceptions=True)

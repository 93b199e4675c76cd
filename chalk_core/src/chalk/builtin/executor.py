"""Running jobs on this machine, and the parts of that which other executors share."""

import asyncio
import contextlib
import functools
import itertools
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator

from chalk.builtin.batch import Batch
from chalk.engine.contracts.task import Job
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.engine.store import Result
from chalk.jobs.planning import plan
from chalk.jobs.retries import run_job
from chalk.protocol.errors import ChalkError, Fault, UsageError

_MAX_REFUSALS = 10


async def execute_here(jobs: Iterable[Job], settings: Settings, at_once: int | None) -> AsyncGenerator[Result, None]:
    at_once = at_once or 2 * (os.cpu_count() or 1)
    async with Runner(settings) as runner:
        jobs = await check_all(jobs, functools.partial(plan, runner))
        results = as_finished(jobs, functools.partial(run_job, runner), lambda: at_once)
        async with contextlib.aclosing(results):
            async for result in results:
                yield result


async def check_all(jobs: Iterable[Job], check: Callable[[Job], Awaitable[object]]) -> Iterable[Job]:
    """Check one job of each kind before anything is spent, and raise the refusals together. Returns the jobs."""
    jobs = list(jobs) if isinstance(jobs, Iterator) else jobs
    samples = jobs.samples() if isinstance(jobs, Batch) else {job.task.id: job for job in jobs}.values()
    waiting = iter(samples)
    refusals: list[ChalkError] = []

    async def work() -> None:
        while len(refusals) < _MAX_REFUSALS and (job := next(waiting, None)):
            try:
                await check(job)
            except ChalkError as error:
                refusals.append(error)

    await asyncio.gather(*(work() for _ in range(os.cpu_count() or 1)))
    if refusals:
        kind = UsageError if isinstance(refusals[0], UsageError) else Fault
        raise kind("\n".join(dict.fromkeys(map(str, refusals))))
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

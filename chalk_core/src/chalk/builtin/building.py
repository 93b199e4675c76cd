"""Running a set of tasks while the images of its later ones are still being built."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterable, Iterator

from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.run import Run
from chalk.engine.runner import Runner
from chalk.engine.store import Result
from chalk.jobs.planning import plan
from chalk.jobs.retries import run_job
from chalk.protocol.errors import describe

_BUILDS_AT_ONCE = 4  # A build mostly waits for downloads.


def slow_image(task: TaskSpec, *, pull: bool) -> str | None:
    """The names of the task's own image and its services' images, if those may have to be built or fetched."""
    names = []
    of_services = [(each.image, each.dockerfile) for each in task.services]
    for image, dockerfile in [(task.image, task.dockerfile), *of_services]:
        if image and pull:
            names.append(image)
        elif dockerfile and not image:
            names.append(str(dockerfile))
    return " ".join(names) or None


class Pipeline:
    """Gives out each job once its image is ready. Among those that are, the jobs keep their order."""

    def __init__(self, runner: Runner, jobs: Iterable[Job]) -> None:
        self._runner = runner
        self._ready: asyncio.PriorityQueue[tuple[int, Job]] = asyncio.PriorityQueue()
        self._waiting: dict[str, list[tuple[int, Job]]] = {}
        self._failures: dict[str | None, str] = {}
        self._done = 0
        for position, job in enumerate(jobs):
            image = self._image_of(job)
            if image:
                self._waiting.setdefault(image, []).append((position, job))
            else:
                self._ready.put_nowait((position, job))

    def _image_of(self, job: Job) -> str | None:
        return slow_image(job.task, pull=job.settings.pull)

    @contextlib.asynccontextmanager
    async def building(self) -> AsyncIterator[None]:
        images = iter(self._waiting)
        builders = [asyncio.create_task(self._build(images)) for _ in range(_BUILDS_AT_ONCE)]
        try:
            yield
        finally:
            for builder in builders:
                builder.cancel()
            await asyncio.gather(*builders, return_exceptions=True)

    async def _build(self, images: Iterator[str]) -> None:
        for image in images:
            _, first_job = self._waiting[image][0]
            try:
                await plan(self._runner, first_job)
            except Exception as error:
                self._failures[image] = describe(error)
            for each in self._waiting[image]:
                self._ready.put_nowait(each)
            self._done += 1
            failed = len(self._failures)
            message = "Images: %d of %d ready, %d failed."
            logging.getLogger("chalk").warning(message, self._done - failed, len(self._waiting), failed)

    async def run_next(self) -> Result:
        """Wait for a job that is ready, and run it. One whose image failed is stored as an error."""
        _, job = await self._ready.get()
        failure = self._failures.get(self._image_of(job))
        if failure is None:
            return await run_job(self._runner, job)
        with Run(self._runner, job.settings) as run:
            await run.begin(job.dir, job.task.id, job.number, job.task)
            return await run.fail(failure)

"""What Ray runs on a node. Ray reuses its worker processes, and each keeps one warm runner."""

import asyncio
import functools
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray

from chalk.sdk import ChalkError, Result, Runner, Settings, make_agent, plan, run_job, snapshots
from chalk_ray.packing import PackedJob
from chalk_ray.spending import ReportingBudget

_runners: list[Runner] = []


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


def _runner(settings: Settings) -> Runner:
    # A worker serves one driver, and so one batch.
    if not _runners:
        _runners.append(Runner(settings))
    return _runners[0]


def check(packed: PackedJob, env: Mapping[str, str]) -> str | None:
    """Why this node cannot run the job, if it cannot."""
    os.environ.update(env)
    try:
        job = packed.unpack(Path())
        make_agent(job.settings)
        _loop().run_until_complete(plan(_runner(job.settings), job))
    except ChalkError as error:
        return str(error)
    return None


def run(packed: PackedJob, env: Mapping[str, str], charges: Any) -> tuple[Result, dict[str, bytes], list[bytes]]:
    """A run's result, the files of its folder, and the contents of its kept work."""
    os.environ.update(env)
    with tempfile.TemporaryDirectory(prefix="chalk-") as scratch:
        job = packed.unpack(Path(scratch, "batch/run"))
        key = str(packed.job.dir)
        budget = ReportingBudget(charges, key, ray.get(charges.of.remote(key)))
        result = _loop().run_until_complete(run_job(_runner(job.settings), job, budget=budget))
        files = {str(path.relative_to(job.dir)): path.read_bytes() for path in job.dir.rglob("*") if path.is_file()}
        contents = [path.read_bytes() for path in snapshots.ContentStore.beside(job.dir).folder.glob("*")]
        return result, files, contents

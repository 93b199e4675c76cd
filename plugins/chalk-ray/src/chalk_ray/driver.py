"""The executor. Ray places each run, and runs it again elsewhere if its node is lost."""

import asyncio
import contextlib
import dataclasses
import logging
import math
import os
import re
from collections.abc import AsyncGenerator, Iterable

import ray

from chalk.cli import note
from chalk.sdk import (
    EVENTS,
    RESULT,
    Job,
    Result,
    Run,
    Runner,
    Settings,
    TaskSpec,
    Unavailable,
    as_finished,
    check_all,
    set_aside,
    snapshots,
    task_spec,
    write_json,
)
from chalk_ray import spending, worker
from chalk_ray.packing import PackedJob, Packer

_NODE = "ray.io/node-id"
_DEFAULT_CPUS = 0.5  # two runs for each core, as on one machine
_NODE_LOSSES = 5


async def execute(jobs: Iterable[Job], settings: Settings, at_once: int | None) -> AsyncGenerator[Result, None]:
    def capacity() -> int:
        # More than can run, so that no worker idles and an autoscaler sees the demand.
        return at_once or max(1, 2 * int(ray.cluster_resources().get("CPU", 0) / _DEFAULT_CPUS))

    _connect()
    try:
        cluster = _Cluster(settings)
        jobs = await check_all(jobs, cluster.check)
        async with contextlib.aclosing(as_finished(jobs, cluster.run, capacity)) as results:
            async for result in results:
                yield result
    finally:
        ray.shutdown()  # Ray ends a driver's workers with it, and the sandboxes end with those


def _connect() -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        # "auto" never starts a cluster, which would open ports that run anyone's code.
        ray.init(os.environ.get("RAY_ADDRESS") or "auto", logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise Unavailable(f"No Ray cluster answers. Run `ray start --head`, or set RAY_ADDRESS. ({error})") from None


def _requirements_of(task: TaskSpec) -> object:
    """What decides whether a node can run the task."""
    packages = (tuple(task.requirements), task.student_dependencies)
    services = tuple((each.image, each.dockerfile, each.resources) for each in task.services)
    return (task.identity, task.image, task.dockerfile, task.resources, task.repo, *packages, services)


def _demand_of(task: TaskSpec) -> dict[str, float]:
    """What Ray is to reserve for a run."""
    cpus = task.resources.cpus or _DEFAULT_CPUS
    if cpus > 1:
        cpus = math.ceil(cpus)  # Above one, Ray takes only whole numbers.
    return {"CPU": cpus, "GPU": task.resources.gpus, "memory": (task.resources.memory_mb or 0) << 20}


class _Cluster:
    def __init__(self, settings: Settings) -> None:
        # Sent as an argument: Ray would show a `runtime_env` in its dashboard and logs.
        self._env = {name: os.environ[name] for name in (*settings.ray_env, *settings.pass_env) if name in os.environ}
        self._packer = Packer()
        self._charges = spending.start_actor()
        self._nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        self._refusals: dict[object, asyncio.Future[list[str | None]]] = {}
        self._unfit: dict[object, list[str]] = {}
        self._told: set[str] = set()
        self._check = ray.remote(num_cpus=_DEFAULT_CPUS, max_retries=0)(worker.check)
        self._run = ray.remote(max_retries=_NODE_LOSSES)(worker.run)

    async def check(self, job: Job) -> None:
        """Have every node that is large enough prepare for the job. Those that cannot are kept from it."""
        task = job.task
        demand = _demand_of(task)
        # A node gets each folder on its own, and cannot tell that one with answers lay in the build context.
        task_spec(task, job.settings.replace(mounts=[]))
        nodes = [node for node in self._nodes if all(node["Resources"].get(k, 0) >= n for k, n in demand.items())]
        if not nodes:
            asked = ", ".join(f"{name}={amount:.12g}" for name, amount in demand.items() if amount)
            raise Unavailable(f"No node of the Ray cluster has what {task.id} asks for: {asked}. Add one.")
        packed = self._packer.pack(job)
        needs = _requirements_of(task)
        if needs not in self._refusals:
            self._refusals[needs] = asyncio.gather(*(self._ask(node["NodeID"], packed) for node in nodes))
        refused = [(node, why) for node, why in zip(nodes, await self._refusals[needs], strict=True) if why]
        reasons = {node["NodeID"]: f"{node['NodeName']} ({node['NodeID'][:8]}): {why}" for node, why in refused}
        if len(refused) == len(nodes):
            hint = "A node needs Chalk, its plugins and the model's key, which the setting `ray_env` can send."
            raise Unavailable("\n".join(["No node of the Ray cluster can run this.", *reasons.values(), hint]))
        for id in reasons.keys() - self._told:
            note(f"Leaving out the node {reasons[id]}")
        self._told.update(reasons)
        self._unfit[needs] = list(reasons)

    async def _ask(self, node: str, packed: PackedJob) -> str | None:
        try:
            # Unlike a label, this fails at once if the node is gone.
            there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
            refusal: str | None = await self._check.options(scheduling_strategy=there).remote(packed, self._env)
        except ray.exceptions.RayError as error:
            return _last_line(error)
        return refusal

    async def run(self, job: Job) -> Result:
        demand = _demand_of(job.task)
        unfit = self._unfit[_requirements_of(job.task)]
        options: dict[str, object] = {
            "num_cpus": demand["CPU"],
            "num_gpus": demand["GPU"],
            "memory": demand["memory"] or None,
        }
        if unfit:
            options["label_selector"] = {_NODE: f"!in({','.join(unfit)})"}
        key = str(job.dir)
        try:
            ended = await self._run.options(**options).remote(self._packer.pack(job), self._env, self._charges)
            return _store(job, *ended)
        except ray.exceptions.RayError as error:
            budget = spending.ReportingBudget(self._charges, key, await self._charges.of.remote(key))
            with Run(Runner(job.settings), job.settings, budget) as run:
                await run.begin(job.dir, job.task.id, job.number, job.task)
                return await run.fail(f"Ray could not finish the run: {_last_line(error)}")
        finally:
            self._charges.forget.remote(key)


def _store(job: Job, result: Result, files: dict[str, bytes], contents: list[bytes]) -> Result:
    """Write a worker's files, the result last, so that a folder with a result is whole."""
    tries = sorted((name for name in files if re.fullmatch(r"events\.\d+\.jsonl", name)), key=lambda n: (len(n), n))
    job.dir.mkdir(parents=True, exist_ok=True)
    store = snapshots.ContentStore.beside(job.dir)
    for content in contents:
        store.add(content)
    for name in (*tries, EVENTS):
        set_aside(job.dir)
        (job.dir / EVENTS).write_bytes(files.pop(name))
    for name in files.keys() - {RESULT}:
        (job.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (job.dir / name).write_bytes(files[name])
    result = dataclasses.replace(result, dir=str(job.dir))
    write_json(job.dir / RESULT, result.as_json())
    return result


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]

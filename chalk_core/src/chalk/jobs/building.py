"""A task's `build_cmd`: run once, with the network and without the answers, and cached by what went into it."""

import asyncio
import contextlib
import dataclasses
import functools
import tempfile
from pathlib import Path

from chalk.engine.contracts.backend import RamDisk, SandboxSpec
from chalk.engine.contracts.task import Job
from chalk.engine.contracts.transport import GitTransport
from chalk.engine.desk import Desk
from chalk.engine.run import Run
from chalk.engine.runner import Runner
from chalk.jobs.setting_up import deliver_students_files, has_venv
from chalk.protocol import layout
from chalk.protocol.errors import Fault
from chalk.protocol.requests import BeginBuild
from chalk.runtime import Mount, cache
from chalk.runtime.digests import digest_of_data
from chalk.runtime.notices import warn
from chalk.snapshots import Entry, mark_base, take
from chalk.snapshots.built import Built

_ROOTS_MOUNTS = (layout.CODE, layout.DEPENDENCIES)
_QUOTED = 3000
_PRIVATE_MIRROR = "To use a mirror whose address is not public, put that address in `tool_allow`."


async def with_build(runner: Runner, job: Job, spec: SandboxSpec, transport: GitTransport | None) -> SandboxSpec:
    """`spec`, starting from the built state."""
    task = job.task
    name = await runner.choose_backend(spec)
    backend = runner.backend(name)
    mounts = tuple(mount for mount in spec.mounts if mount.target not in _ROOTS_MOUNTS)
    inputs = (task.build_cmd, spec.workdir, mounts, name, backend.image_of(spec), transport and transport.version)
    building = functools.partial(_build, runner, job, dataclasses.replace(spec, mounts=mounts), transport, inputs)
    built = await runner.once((*inputs, task.student_data), building)
    spec = dataclasses.replace(spec, built=built.folder, mounts=(*spec.mounts, Mount(built.packages, layout.BUILT)))
    if backend.first_host_id is None or spec.workdir not in (disk.target for disk in spec.ram_disks):
        return spec
    unpacking = functools.partial(asyncio.to_thread, built.unpacked_workdir, spec.workdir, backend.first_host_id)
    base = await runner.once((built.folder, backend.first_host_id), unpacking)
    disks = [dataclasses.replace(disk, base=base) if disk.target == spec.workdir else disk for disk in spec.ram_disks]
    return dataclasses.replace(spec, ram_disks=tuple(disks), mounts=(*spec.mounts, Mount(base, layout.ORIGINALS)))


async def _build(runner: Runner, job: Job, spec: SandboxSpec, transport: GitTransport | None, inputs: object) -> Built:
    data = await asyncio.to_thread(digest_of_data, job.task.student_data) if job.task.student_data else None

    async def build(folder: Path) -> None:
        warn("Running the build_cmd of %s. Its result is cached.", job.task.id)
        disks = (*spec.ram_disks, RamDisk(layout.BUILT, spec.quota.disk, 0o755))
        settings = job.task.course.narrow(job.settings)
        with tempfile.TemporaryDirectory(prefix="chalk-") as scratch, Run(runner, settings) as run:
            await run.begin(Path(scratch, "runs/build/1"), job.task.id, 1)
            async with run.open_desk(dataclasses.replace(spec, ram_disks=disks)) as desk:
                await _build_at(desk, job, transport, Built(folder))

    return Built(await cache.cached_async("build", (inputs, data, Entry._fields), build))


async def _build_at(desk: Desk, job: Job, transport: GitTransport | None, built: Built) -> None:
    sandbox = desk.sandbox
    seconds = job.task.limits.setup_seconds
    await mark_base(sandbox)
    await deliver_students_files(sandbox, job.task, transport)
    await sandbox.ask(BeginBuild(has_venv(sandbox)), seconds, "prepare for the build")
    gateways = [service for service in desk.services.values() if hasattr(service, "public_access")]
    async with contextlib.AsyncExitStack() as network:
        # Downloads would otherwise be cached in the home, which is the working directory.
        env = {"XDG_CACHE_HOME": "/tmp/cache", "npm_config_cache": "/tmp/cache/npm"}
        env |= {"CI": "true", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        for gateway in gateways:
            env |= await network.enter_async_context(gateway.public_access())
        ran = await sandbox.run(str(job.task.build_cmd), env=env, merge=True, timeout_s=seconds)
    about = f"The build_cmd of {job.task.id}"
    if ran.timed_out:
        raise Fault(f"{about} took over {seconds:g} s. Raise `setup_seconds`.\n{ran.stdout[-_QUOTED:]}")
    if not ran.ok:
        refused = ", ".join(host for gateway in gateways for host in gateway.refused)
        advice = f" It was refused {refused}. {_PRIVATE_MIRROR}" if refused else ""
        raise Fault(f"{about} ended with status {ran.returncode}.{advice}\n{ran.stdout[-_QUOTED:]}")
    await sandbox.end_turn()
    await sandbox.run("rm -rf /tmp/* /var/tmp/*", root=True, timeout_s=seconds)
    snapshot = await take(sandbox, built.store, sandbox.spec.quota.memory)
    if snapshot.what_is_missing():
        raise Fault(f"{about} made too much to keep: {', '.join(snapshot.what_is_missing())}.")
    await asyncio.to_thread(built.fill, snapshot, sandbox.spec.workdir)

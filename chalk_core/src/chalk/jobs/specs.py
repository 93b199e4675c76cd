"""From the settings and a job's requirements to what a backend starts."""

import dataclasses
import math
import os
from pathlib import Path

from chalk.author.task import Resources
from chalk.engine.contracts.backend import Quota, RamDisk, SandboxSpec
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.settings import Settings, parse_size
from chalk.protocol import layout
from chalk.protocol.errors import UsageError
from chalk.protocol.layout import Identity
from chalk.runtime import Mount

_MB = 1 << 20
_PROCTORS_MEMORY = 48 * _MB


def quota_for(resources: Resources, settings: Settings) -> Quota:
    memory = math.ceil(resources.memory_mb or settings.memory_mb) * _MB
    disk = math.ceil(resources.disk_mb or 0) * _MB or parse_size(settings.tmpfs_size)
    if resources.memory_mb and not resources.disk_mb:
        disk = min(disk, memory)
    memory_was_asked_for = resources.memory_mb or not settings.is_default("memory_mb")
    disk_was_asked_for = resources.disk_mb or not settings.is_default("tmpfs_size")
    return Quota(
        cpus=resources.cpus or min(settings.cpus, os.cpu_count() or 1),
        memory=memory + disk,  # Files on a RAM disk count as memory, and a full disk must not kill anything.
        disk=disk,
        processes=math.ceil(resources.processes or settings.processes),
        gpus=math.ceil(resources.gpus),
        declared_cpus=resources.cpus or 0,
        declared_memory=math.ceil(resources.memory_mb or 0) * _MB,
        asked_memory=memory if memory_was_asked_for else 0,
        asked_disk=disk if disk_was_asked_for else 0,
    )


def as_in_plain_container(quota: Quota, resources: Resources, settings: Settings) -> Quota:
    """A root student has no RAM disk to work on, so its files take none of its memory and need no tight limit."""
    memory = math.ceil(resources.memory_mb or settings.memory_mb) * _MB
    disk = max(quota.disk, parse_size(settings.tmpfs_size))
    return dataclasses.replace(quota, memory=memory + _PROCTORS_MEMORY, disk=disk)


def task_spec(task: TaskSpec, settings: Settings) -> SandboxSpec:
    quota = quota_for(task.resources, settings)
    if task.identity is Identity.ROOT:
        quota = as_in_plain_container(quota, task.resources, settings)
    image = task.image
    if not (image or task.dockerfile):
        image = settings.image
    if task.dockerfile and task.root_data and task.root_data.is_relative_to(task.dockerfile.parent):
        _check_kept_from_builds(task.root_data.relative_to(task.dockerfile.parent))
    workdir = task.workdir or layout.WORKDIR
    disks = [RamDisk(layout.PRIVATE, quota.memory, 0o700), RamDisk(layout.SCRATCH, quota.disk, 0o711)]
    if task.identity is Identity.TASK:
        disks += [RamDisk("/tmp", quota.disk), RamDisk("/var/tmp", quota.disk)]
        if workdir == layout.WORKDIR or not (image or task.dockerfile):
            disks.append(RamDisk(workdir, quota.disk, 0o755))
    repo = Path(task.repo.source) if task.repo else None
    return SandboxSpec(
        identity=task.identity,
        project=settings.project,
        label=task.id,
        quota=quota,
        workdir=workdir,
        home="/root" if task.identity is Identity.ROOT else workdir,
        image=image,
        dockerfile=task.dockerfile,
        root_venv=True,
        ram_disks=tuple(disks),
        mounts=user_mounts(settings),
        hidden=tuple(path for path in (task.source, task.root_data, repo) if path and path.is_absolute()),
        hosts=task.hosts,
    )


def _check_kept_from_builds(root_data: Path) -> None:
    """One image serves all of a project's tasks, so its build must know every task's answers by name."""
    if "root_data" not in root_data.parts:
        raise UsageError(f"The Dockerfile could copy {root_data} into the student's image. Move it under root_data/.")


def ticket_spec(ticket: str, settings: Settings) -> SandboxSpec:
    """A sandbox in which everything is one unprivileged user, working on a clone in `/work/repo`."""
    quota = quota_for(Resources(), settings)
    sizes = {"/work": quota.disk, "/home/chalk": 1 << 30, "/chalk": quota.disk, "/tmp": quota.disk}
    return SandboxSpec(
        identity=Identity.TICKET,
        project=settings.project,
        label=ticket,
        quota=quota,
        workdir="/work/repo",
        home="/home/chalk",
        image=settings.image,
        ram_disks=(*(RamDisk(*each) for each in sizes.items()), RamDisk(layout.PRIVATE, quota.disk, 0o700)),
        mounts=user_mounts(settings),
    )


def user_mounts(settings: Settings) -> tuple[Mount, ...]:
    mounts = []
    for pair in settings.mounts:
        source, _, target = pair.rpartition(":")
        path = (settings.project / Path(source).expanduser()).resolve()
        if not source or not target.startswith("/") or not path.exists():
            raise UsageError(f"The mount {pair!r} must be an existing host path, a colon and an absolute path.")
        mounts.append(Mount(path, os.path.normpath(target)))
    return tuple(mounts)

"""Lowering a sandbox's default limits to what its machine can give.

A student that takes all the memory it can must meet its own limit, which is graded, before the machine's, which is a
fault. The machine's size decides, and not what is free, so that a score does not depend on what else is running.
"""

import dataclasses

from chalk.engine.contracts.backend import RamDisk, SandboxSpec
from chalk.protocol import layout
from chalk.protocol.layout import Identity
from chalk.runtime.notices import warn

_MB = 1 << 20
_LEAST_KEPT_BACK = 320 * _MB  # Chalk itself and a warm backend take about half of this.


def fit_to_machine(spec: SandboxSpec, machine: int) -> SandboxSpec:
    """`machine` is its memory in bytes. What a task or a setting asks for is never lowered."""
    quota = spec.quota
    memory = _most_for_one_sandbox(machine)
    if quota.memory <= memory:
        return spec
    works_on_ram_disks = spec.identity is not Identity.ROOT
    asked = quota.asked_memory
    if works_on_ram_disks:
        asked += quota.asked_disk
    if asked > memory:
        warn(
            "%s asks for %d MiB of memory, and this machine can give a sandbox %d MiB. "
            "A run that takes more than the machine has gets no score.",
            spec.label,
            asked // _MB,
            memory // _MB,
        )
        return spec
    disk = quota.disk
    if works_on_ram_disks and not quota.asked_disk:
        disk = min(disk, memory // 2)

    def fitted(ram_disk: RamDisk) -> RamDisk:
        largest = memory if ram_disk.target == layout.PRIVATE else disk
        return dataclasses.replace(ram_disk, size=min(ram_disk.size, largest))

    quota = dataclasses.replace(quota, memory=memory, disk=disk)
    return dataclasses.replace(spec, quota=quota, ram_disks=tuple(map(fitted, spec.ram_disks)))


def _most_for_one_sandbox(machine: int) -> int:
    kept_back = min(max(machine // 8, _LEAST_KEPT_BACK), machine // 2)
    return (machine - kept_back) // _MB * _MB

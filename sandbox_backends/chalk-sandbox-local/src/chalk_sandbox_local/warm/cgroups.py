"""One sandbox's cgroups, on v1 or v2."""

import math
import os
import random
from collections.abc import Mapping

from chalk.proctor import read_memory_record
from chalk_sandbox_local.warm import linux
from chalk_sandbox_local.warm.messages import HOST

_PERIOD = 100_000
# Swap may not be accounted, and v1 refuses more CPU than the parent's own limit.
_OPTIONAL_FILES = ("memory.memsw.limit_in_bytes", "memory.swap.max", "cpu.cfs_quota_us")


class Cgroups:
    def __init__(self, parents: dict[str, str], name: str) -> None:
        self._folders = {controller: f"{HOST}{parent}/{name}" for controller, parent in parents.items()}

    def enter(self, memory: int, cpus: float, processes: int) -> None:
        """Make them, and move this process in."""
        cpu = max(1000, int(cpus * _PERIOD))
        v1: dict[str, dict[str, int | str]] = {
            "memory": {"memory.limit_in_bytes": memory, "memory.memsw.limit_in_bytes": memory},
            "pids": {"pids.max": processes},
            "cpu": {"cpu.cfs_quota_us": cpu},
            "cpuacct": {},
        }
        v2: dict[str, dict[str, int | str]] = v1 | {
            "memory": {"memory.max": memory, "memory.swap.max": 0},
            "cpu": {"cpu.max": f"{cpu} {_PERIOD}"},
        }
        for folder in set(self._folders.values()):
            os.mkdir(folder)
            if os.path.exists(f"{folder}/tasks"):
                self._set_limits(folder, v1)
                # Moving one thread, as v1 can, avoids a machine-wide lock that takes 10 ms or more.
                linux.write(f"{folder}/tasks", 0)
            else:
                self._set_limits(folder, v2)
                linux.write(f"{folder}/cgroup.procs", 0)
        if "cpu" not in self._folders:
            cores = sorted(os.sched_getaffinity(0))
            wanted = math.ceil(cpu / _PERIOD)
            os.sched_setaffinity(0, random.sample(cores, min(len(cores), wanted)))
            os.nice(10)

    def _set_limits(self, folder: str, limits: Mapping[str, Mapping[str, object]]) -> None:
        controllers = [name for name, place in self._folders.items() if place == folder]
        for controller in controllers:
            for file, value in limits[controller].items():
                try:
                    linux.write(f"{folder}/{file}", value)
                except OSError:
                    if file not in _OPTIONAL_FILES:
                        raise

    def memory_record(self) -> tuple[int, bool] | None:
        if "memory" not in self._folders:
            return None
        record = read_memory_record(self._folders["memory"])
        return (record.kills, record.met_limit) if record else None

    def remove(self) -> bool:
        """Say whether they are gone. The kernel may hold one for a moment after its last process."""
        for folder in set(self._folders.values()):
            try:
                os.rmdir(folder)
            except FileNotFoundError:
                pass
            except OSError:
                return False
        return True

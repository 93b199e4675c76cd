"""The sandbox's own cgroup, where the backend shows it.

It is found before the student starts and kept open, as a root student could put files of its own in its place.
"""

import os

from chalk.protocol.cpu_time import read_cpu_seconds
from chalk.protocol.memory import MemoryRecord, read_memory_record

_TOP = "/sys/fs/cgroup"


class OwnCgroup:
    def __init__(self) -> None:
        self._memory: int | None = None
        self._cpu: int | None = None

    def open(self) -> None:
        # Each pair is the file on cgroup v1, and on v2.
        self._memory = _open_folder_of("memory/memory.oom_control", "memory.events")
        self._cpu = _open_folder_of("cpuacct/cpuacct.usage", "cpu.stat")

    @property
    def counts_cpu_time(self) -> bool:
        return self._cpu is not None

    def memory_record(self) -> MemoryRecord | None:
        return None if self._memory is None else read_memory_record(f"/proc/self/fd/{self._memory}")

    def cpu_seconds(self) -> float:
        return read_cpu_seconds(f"/proc/self/fd/{self._cpu}")


own_cgroup = OwnCgroup()


def _open_folder_of(*files: str) -> int | None:
    for file in files:
        if os.path.exists(f"{_TOP}/{file}"):
            return os.open(os.path.dirname(f"{_TOP}/{file}"), os.O_PATH)
    return None

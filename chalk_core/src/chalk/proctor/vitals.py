"""Gathering the evidence from which the host decides whose doing a failure is."""

import os

from chalk.proctor import census
from chalk.proctor.log import Log
from chalk.proctor.student import seat
from chalk.protocol.memory import count_in, read_memory_record
from chalk.protocol.requests import Vitals

_OWN_CGROUPS = ("/sys/fs/cgroup/memory", "/sys/fs/cgroup")  # A container shows its own here, on v1 and on v2.
_NEARLY_NO_SPACE = 20 << 20  # A file system refuses writes while it still has a reserve.


class Monitor:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._services: dict[int, str] = {}
        self._cgroup = _open_own_cgroup()

    def note_services(self) -> None:
        """Remember the programs that `setup()` has left running."""
        left = (process for process in census.processes() if count_in(process.status, "PPid") == 1)
        self._services = {process.pid: process.name for process in left if not process.is_students}

    def read(self) -> Vitals:
        processes = census.processes()
        alive = {process.pid for process in processes}
        return Vitals(
            printed=self.log.take(),
            memory=read_memory_record(self._cgroup) if self._cgroup else None,
            hosts_disk_is_full=_hosts_disk_is_full(),
            students_threads=sum(process.threads for process in processes if process.is_students),
            roots_threads=sum(process.threads for process in processes if not process.is_students),
            dead_services=[name for pid, name in self._services.items() if pid not in alive],
        )


def _open_own_cgroup() -> str | None:
    """It is found before the student starts and kept open, as a root student could put files of its own there."""
    for folder in _OWN_CGROUPS:
        if read_memory_record(folder):
            return f"/proc/self/fd/{os.open(folder, os.O_PATH)}"
    return None


def _hosts_disk_is_full() -> bool:
    disk = os.statvfs("/")
    is_the_sandboxs_own = disk.f_blocks * disk.f_frsize <= seat.memory
    free_blocks = disk.f_bavail if os.getuid() else disk.f_bfree
    return not is_the_sandboxs_own and free_blocks * disk.f_frsize < _NEARLY_NO_SPACE

"""Gathering the evidence from which the host decides whose doing a failure is."""

import contextlib
import os
import threading

from chalk.proctor import census
from chalk.proctor.cgroup import own_cgroup
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.log import Log
from chalk.proctor.student import seat
from chalk.proctor.warmup import slow_imports
from chalk.protocol import layout
from chalk.protocol.clock import Load
from chalk.protocol.memory import count_in
from chalk.protocol.requests import Vitals

_NEARLY_NO_SPACE = 20 << 20  # A real disk refuses writes while it still has a reserve.
_HOSTNAME = "/etc/hostname"
_NEARLY_FULL = 0.95
_OPENING_A_NAMED_PIPE = (b"wait_for_partner", b"fifo_open")  # These are the kernel's functions.


class Monitor:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._services: dict[int, str] = {}
        self._hosts_disk_was_full = False
        self._student_filled_a_disk = False

    def note_services(self) -> None:
        """Remember the programs that `setup()` has left running."""
        self._services = {
            process.pid: process.name
            for process in census.processes()
            if census.is_chalks(count_in(process.status, "PPid"))
            and not census.is_chalks(process.pid)
            and not process.is_students
        }

    def note_disks(self) -> None:
        """Look at the sandbox's own disks before a judge starts, while all that is on them is the student's doing."""
        disks = {"/", *seat.ram_disks} - {layout.PRIVATE, layout.SCRATCH}
        self._student_filled_a_disk = any(map(_is_own_and_full, disks))

    def read_load(self) -> Load:
        self._hosts_disk_was_full |= _hosts_disk_is_full()
        return census.read_load()

    def read(self) -> Vitals:
        processes = census.processes()
        alive = {process.pid for process in processes}
        return Vitals(
            printed=self.log.take(),
            memory=own_cgroup.memory_record(),
            hosts_disk_was_full=self._hosts_disk_was_full or _hosts_disk_is_full(),
            student_filled_a_disk=self._student_filled_a_disk,
            waits_for_a_named_pipe=_waits_for_a_named_pipe(),
            students_threads=sum(process.threads for process in processes if process.is_students),
            dead_services=[name for pid, name in self._services.items() if pid not in alive],
            slow_imports=slow_imports(),
        )


def is_the_sandboxs_own(disk: os.statvfs_result) -> bool:
    """A RAM disk is no larger than the sandbox's memory, and a real one nearly always is."""
    return disk.f_blocks * disk.f_frsize <= seat.memory


def _is_own_and_full(folder: str) -> bool:
    with contextlib.suppress(OSError):
        disk = os.statvfs(folder)
        return is_the_sandboxs_own(disk) and disk.f_bavail < disk.f_blocks * (1 - _NEARLY_FULL)
    return False


def _hosts_disk_is_full() -> bool:
    # gVisor's root tells nothing of the disk that holds it. The engine keeps this file on the same one.
    disk = os.statvfs(_HOSTNAME if IS_GVISOR and os.path.exists(_HOSTNAME) else "/")
    free_blocks = disk.f_bavail if os.getuid() else disk.f_bfree
    return not is_the_sandboxs_own(disk) and free_blocks * disk.f_frsize < _NEARLY_NO_SPACE


def _waits_for_a_named_pipe() -> bool:
    places = (census.read_proc(f"self/task/{thread.native_id}/wchan") for thread in threading.enumerate())
    return any(place in _OPENING_A_NAMED_PIPE for place in places)

"""The limit on a sandbox's memory, where no cgroup can keep it.

The proctor adds up what the sandbox holds, and kills the student's largest process when that passes the limit. The
nearer the limit, the more often it looks.
"""

import contextlib
import os
import signal
import sys
import time
from typing import NamedTuple

from chalk.proctor import census
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.socket_buffers import in_socket_buffers
from chalk.proctor.student import as_student, seat
from chalk.proctor.vitals import is_the_sandboxs_own
from chalk.protocol.memory import count_in, kernel_kills

_FASTEST_GROWTH = 8 << 30  # bytes a second
_SHORTEST_WAIT_S = 0.01
_LONGEST_WAIT_S = 0.5
_SEGMENTS_RSS_COLUMN = 14
_ENDLESS = 1 << 62  # gVisor gives this size, or more, for a disk that has no limit.


class MemoryUsage(NamedTuple):
    held: int
    unmapped: int
    """The part of it that is in files and segments."""
    spare_disk: int = sys.maxsize

    @property
    def is_past_its_disk(self) -> bool:
        return self.spare_disk < 0


class MemoryWatch:
    def __init__(self) -> None:
        self.kills = 0
        self._is_on = False
        self._due_at = 0.0

    def start(self) -> None:
        self._is_on = True
        os.kill(os.getpid(), signal.SIGCHLD)  # This wakes the main thread, which does the looking.

    def look(self) -> float | None:
        """Enforce the limit if a look is due, and say how many seconds to wait. None means that nothing is watched."""
        if not self._is_on:
            return None
        if time.monotonic() >= self._due_at:
            spare = self._enforce()
            self._due_at = time.monotonic() + min(max(spare / _FASTEST_GROWTH, _SHORTEST_WAIT_S), _LONGEST_WAIT_S)
        return max(0.0, self._due_at - time.monotonic())

    def _enforce(self) -> int:
        """Returns how many bytes there were to spare."""
        usage = _usage_in_gvisor() if IS_GVISOR else _usage()
        if usage.held > seat.memory or usage.is_past_its_disk:
            self._kill_for(usage)
        return min(seat.memory - usage.held, usage.spare_disk)

    def _kill_for(self, usage: MemoryUsage) -> None:
        doomed = _killable(census.processes())
        if not doomed:
            return
        # What no process has mapped does not say who made it, so then every process has to go.
        if usage.unmapped <= seat.memory and not usage.is_past_its_disk:
            doomed = [max(doomed, key=lambda process: count_in(process.status, "VmRSS"))]
        for process in doomed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        self.kills += 1


watch = MemoryWatch()


def memory_kills() -> int:
    """A count that rises whenever a process of this sandbox, or of this machine, is killed for memory."""
    return watch.kills + (kernel_kills() or 0)


def _killable(processes: list[census.Process]) -> list[census.Process]:
    return [process for process in processes if process.is_students or process.is_a_services]


def _usage_in_gvisor() -> MemoryUsage:
    """Its figures for the machine are the sandbox's. It keeps what is written to the image in a file of its own."""
    figures = census.read_proc("meminfo")
    usage = MemoryUsage(held=count_in(figures, "AnonPages") << 10, unmapped=count_in(figures, "Shmem") << 10)
    root = os.statvfs("/")
    if root.f_blocks * root.f_frsize < _ENDLESS:  # gVisor was told to keep no such file, so the backend measures.
        return usage
    written = (root.f_blocks - root.f_bfree) * root.f_frsize
    return usage._replace(spare_disk=seat.disk - written)


def _usage() -> MemoryUsage:
    processes = census.processes()
    unmapped = _in_ram_disks() + _in_segments() + _in_memory_files(_killable(processes))
    in_kernel = in_socket_buffers() + (sum(count_in(process.status, "VmPTE") for process in processes) << 10)
    # The quick figures count a page once for each process that shares it.
    held = in_kernel + _total([process.status for process in processes], "RssAnon", "RssShmem", unmapped)
    if held > seat.memory:
        figures = [_proportional_figures(process) for process in processes]
        held = in_kernel + _total(figures, "Pss_Anon", "Pss_Shmem", unmapped)
    return MemoryUsage(held, unmapped)


def _total(listings: list[bytes], private_name: str, shared_name: str, unmapped: int) -> int:
    """Shared memory that is mapped may be the very files and segments in `unmapped`, so only the larger counts."""
    private = sum(count_in(listing, private_name) for listing in listings) << 10
    shared = sum(count_in(listing, shared_name) for listing in listings) << 10
    return private + max(shared, unmapped)


def _proportional_figures(process: census.Process) -> bytes:
    """A process that hides these has its quick figures counted in their place."""
    with as_student():
        figures = census.read_proc(f"{process.pid}/smaps_rollup")
    return figures or process.status.replace(b"\nRss", b"\nPss_")


def _in_ram_disks() -> int:
    used = {}
    root = ["/"] if seat.root_counts_as_memory else []
    for folder in (*root, *seat.ram_disks):
        with contextlib.suppress(OSError):
            disk = os.statvfs(folder)
            if is_the_sandboxs_own(disk):
                used[os.stat(folder).st_dev] = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
    return sum(used.values())


def _in_segments() -> int:
    """System V's shared memory, which outlives every process."""
    with contextlib.suppress(FileNotFoundError), open("/proc/sysvipc/shm", "rb") as listing:
        return sum(int(line.split()[_SEGMENTS_RSS_COLUMN]) for line in listing.readlines()[1:])
    return 0


def _in_memory_files(processes: list[census.Process]) -> int:
    """What `memfd_create` made, which is on no disk."""
    used = {}
    with as_student():
        for process in processes:
            with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
                for descriptor in descriptors:
                    with contextlib.suppress(OSError):
                        if os.readlink(descriptor).startswith("/memfd:"):
                            info = descriptor.stat()
                            used[info.st_ino] = info.st_blocks * 512
    return sum(used.values())

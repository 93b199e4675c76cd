"""The sandbox's processes, as `/proc` shows them. Nothing here needs a new process or thread."""

import contextlib
import itertools
import math
import os
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from chalk.proctor.cgroup import own_cgroup
from chalk.proctor.cpu_ledger import CpuLedger
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.gvisor.cpu_time import Reading, hosts_count
from chalk.proctor.student import demotes, seat, student_id
from chalk.protocol.clock import Countdown, Load
from chalk.protocol.memory import count_in

_RUNNING_FOR_EACH_CPU = 16
_FORKED_WITHOUT_EXEC = 0x40


class Process(NamedTuple):
    pid: int
    status: bytes
    """Its `/proc/PID/status`."""

    @property
    def name(self) -> str:
        return self.status.partition(b"\n")[0].removeprefix(b"Name:\t").decode(errors="replace")

    @property
    def threads(self) -> int:
        return count_in(self.status, "Threads")

    @property
    def is_students(self) -> bool:
        """Where the student and the proctor are one user, every process but the proctor counts as the student's."""
        return not is_chalks(self.pid) and (not demotes() or self.uid == student_id())

    @property
    def uid(self) -> int:
        return count_in(self.status, "Uid")

    @property
    def is_a_services(self) -> bool:
        return self.uid in seat.service_ids

    @property
    def is_alive(self) -> bool:
        # A zombie leader can still have running threads.
        return b"\nState:\tZ" not in self.status or self.threads > 1


def is_chalks(pid: int) -> bool:
    return pid == 1 or pid in seat.helpers


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def look_up(pid: int) -> Process:
    """Its status is empty if it is gone."""
    return Process(pid, read_proc(f"{pid}/status"))


def processes() -> list[Process]:
    """Those that are alive, the proctor included."""
    return list(_each_process())


def student_has_processes() -> bool:
    return any(process.is_students for process in _each_process())


def _each_process() -> Iterator[Process]:
    return (process for process in map(look_up, pids()) if process.status and process.is_alive)


def read_proc(path: str) -> bytes:
    """A small file below `/proc`, or nothing if its process is gone or does not show it."""
    try:
        with open(f"/proc/{path}", "rb", buffering=0) as file:
            return file.read(1 << 16)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def read_load() -> Load:
    running: list[str] = []
    students_running = 0
    is_waiting_for_a_disk = False
    most = _RUNNING_FOR_EACH_CPU * math.ceil(seat.cpus)
    for process in _each_process():
        threads = _running_threads(process.pid, most + 1)
        is_waiting_for_a_disk |= b"\nState:\tD" in process.status
        running += threads
        if process.is_students:
            students_running += len(threads)
        # Among so many, the proctor may get so little of the CPU that counting on would take minutes.
        if students_running > most:
            # With no thread said to be waiting, the time counts in full.
            return Load(time.monotonic(), seat.cpus, 0, 0, students_running)
    read_at, cpu_seconds = _cpu_time()
    # A machine that is short of memory drops programs' pages and must read them again. That wait counts only while
    # nothing runs, or a student could gain CPU time by feigning it.
    wanted = _cores_wanted_by(running) or int(is_waiting_for_a_disk)
    return Load(read_at, seat.cpus, cpu_seconds, wanted, students_running)


def _cpu_time() -> Reading:
    if IS_GVISOR:
        from_outside = hosts_count.latest()
        if from_outside:
            return from_outside
    if own_cgroup.counts_cpu_time:
        return Reading(time.monotonic(), own_cgroup.cpu_seconds())
    return Reading(time.monotonic(), _ledger.cpu_seconds(seat.cpus))


def _running_threads(pid: int, most: int) -> list[str]:
    """The thread that counts them is left out."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        threads = set(os.listdir(f"/proc/{pid}/task")) - {str(threading.get_native_id())}
        running = (thread for thread in threads if _stat(f"{pid}/task/{thread}")[:1] == [b"R"])
        return list(itertools.islice(running, most))
    return []


def _cores_wanted_by(threads: list[str]) -> int:
    """How many of them could run at once. Those that are pinned to one core wait for each other, on any machine."""
    allowed = []
    for thread in threads:
        with contextlib.suppress(ProcessLookupError):
            allowed.append(os.sched_getaffinity(int(thread)))
    taken: set[int] = set()
    for cores in sorted(allowed, key=len):
        taken.update(itertools.islice(cores - taken, 1))
    return len(taken)


def is_unfinished_fork(pid: int) -> bool:
    """Whether this is a copy of the proctor that has yet to start a program."""
    flags = _stat(str(pid))[6:7]
    has_not_executed = any(int(each) & _FORKED_WITHOUT_EXEC for each in flags)
    return has_not_executed and read_proc(f"{pid}/cmdline") == read_proc("1/cmdline")


def _stat(folder: str) -> list[bytes]:
    """The fields after the name, which may hold anything."""
    return read_proc(f"{folder}/stat").rpartition(b")")[2].split()


_ledger = CpuLedger(_stat)


class Timer:
    """A time limit that does not run while a busy machine keeps the sandbox from its CPUs.

    Call `is_up` about ten times a second: a longer gap is taken for a pause of the whole sandbox.
    """

    def __init__(self, seconds: float) -> None:
        self._countdown = Countdown(seconds)

    def is_up(self) -> bool:
        self._countdown.poll()
        if self._countdown.is_due:
            self._countdown.settle(read_load())
        return self._countdown.is_up

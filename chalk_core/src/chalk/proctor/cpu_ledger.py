"""The CPU time that a sandbox has used, where no cgroup counts it.

`/proc` gives each process's own time, and that of the children it has waited for. A parent can tell the kernel that it
will never wait, and then its children's time is added to nobody's. The ledger notices a process that has gone without
leaving its figures to another, and charges the sandbox for all the time that it could have used meanwhile.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class CpuUsage(NamedTuple):
    ticks: int
    page_faults: int
    """Every process has some, even one that ends before its first tick."""


class Account(NamedTuple):
    """What one process has used."""

    own: CpuUsage
    children: CpuUsage

    @classmethod
    def of(cls, stat: list[bytes]) -> "Account":
        """`stat` is the fields of `/proc/PID/stat` after the name."""
        faults, childrens_faults, _, _, user, system, childrens_user, childrens_system = map(int, stat[7:15])
        return cls(CpuUsage(user + system, faults), CpuUsage(childrens_user + childrens_system, childrens_faults))


class CpuLedger:
    def __init__(self, read_stat: Callable[[str], list[bytes]]) -> None:
        self._read_stat = read_stat
        self._lock = threading.Lock()
        self._accounts: dict[str, Account] = {}
        self._read_at = 0.0
        self._seconds = 0.0
        self._hidden_seconds = 0.0

    def cpu_seconds(self, cpus: float) -> float:
        """How much all the sandbox's processes have used so far, the zombies included."""
        with self._lock:
            now = time.monotonic()
            listed = [pid for pid in os.listdir("/proc") if pid.isdigit()]
            stats = {pid: self._read_stat(pid) for pid in listed}
            accounts = {pid: Account.of(stat) for pid, stat in stats.items() if stat}
            shown = _sum_of(usage for account in accounts.values() for usage in account).ticks / _TICKS_A_SECOND
            if self._some_left_nothing(listed, accounts):
                self._hidden_seconds = self._seconds + (now - self._read_at) * cpus - shown
            self._accounts = accounts
            self._read_at = now
            self._seconds = shown + self._hidden_seconds
            return self._seconds

    def _some_left_nothing(self, listed: list[str], accounts: dict[str, Account]) -> bool:
        """Whether the processes that have gone had used more than those that remain have since inherited."""
        before = self._accounts
        gone = before.keys() - listed
        remaining = before.keys() & listed
        if not remaining <= accounts.keys():  # One went during this reading, and may have been an heir.
            return False
        left = _sum_of(usage for pid in gone for usage in before[pid])
        then = _sum_of(before[pid].children for pid in remaining)
        now = _sum_of(accounts[pid].children for pid in remaining)
        # The kernel rounds each figure of time down, so an heir can show less than it got.
        rounding = 2 * len(remaining)
        return now.page_faults - then.page_faults < left.page_faults or now.ticks - then.ticks + rounding < left.ticks


def _sum_of(usages: Iterable[CpuUsage]) -> CpuUsage:
    ticks = 0
    page_faults = 0
    for usage in usages:
        ticks += usage.ticks
        page_faults += usage.page_faults
    return CpuUsage(ticks, page_faults)

"""Finding and killing what a shell started. None of it needs a new process or thread."""

import contextlib
import os
import signal
import time
from collections import Counter, defaultdict
from typing import NamedTuple

# The process limit cannot be read from inside, so a group of this size is taken to be what filled it.
_FLOOD = 32
_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")


class Moment(NamedTuple):
    """Orders the births of processes. A tick is 10 ms long, so the pid breaks ties."""

    tick: int
    pid: int


EVER = Moment(0, 0)


class _Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    born: Moment


class Clock:
    def __init__(self) -> None:
        # Its last field is the newest pid. Kept open, it takes one system call to read.
        self._loadavg = os.open("/proc/loadavg", os.O_RDONLY)

    def now(self) -> Moment:
        newest = int(os.pread(self._loadavg, 128, 0).split()[-1])
        return Moment(time.clock_gettime_ns(time.CLOCK_BOOTTIME) // _TICK_NS, newest)

    def close(self) -> None:
        os.close(self._loadavg)


def send(target: int, number: int) -> None:
    """Signal a process, or with a negative `target` a group, which may be gone already."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(target, number)


def kill_started(shell: int, since: Moment) -> bool:
    """Kill what `shell` has started after `since`, and say whether there was anything.

    Older jobs keep their new children, and a daemon that has left both the session and its parent lives on.
    """
    # Stopping a group is atomic, so nothing in it forks between the scan and the kill.
    send(-shell, signal.SIGSTOP)
    try:
        children = defaultdict(list)
        table = {process.pid: process for process in _living()}
        for process in table.values():
            if process.pid != shell and process.born > since:
                parent = table.get(process.parent)
                orphan = process.session == shell and (parent is None or parent.session != shell)
                children[shell if orphan else process.parent].append(process)
        doomed = children.pop(shell, [])
        for process in doomed:
            doomed += children.pop(process.pid, [])
            leads = process.group == process.pid
            send(-process.pid if leads else process.pid, signal.SIGKILL)
        return bool(doomed)
    finally:
        send(-shell, signal.SIGCONT)


def kill_floods(shell: int | None) -> bool:
    """Kill each very large process group, sparing `shell` itself, and say whether there was one."""
    found = False
    for group, size in Counter(process.group for process in _living()).items():
        if size < _FLOOD:
            continue
        if group == shell:
            found |= kill_started(group, EVER)
        # Only in a sandbox of our own can another group be the student's. Group 1 would mean everyone.
        elif os.getpid() == 1 and group > 1 and _is_students(group):
            send(-group, signal.SIGKILL)
            found = True
    return found


def _is_students(group: int) -> bool:
    student = int(os.environ.get("CHALK_DEMOTE_ID", os.getuid()))
    for process in _living():
        if process.group == group:
            with contextlib.suppress(OSError):
                return os.stat(f"/proc/{process.pid}").st_uid == student
    return False


def _living() -> list[_Process]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                # The name comes first, and may hold anything.
                fields = file.read(4096).rpartition(b")")[2].split()
        except OSError:
            continue
        # A zombie leader can still have running threads.
        if fields and (fields[0] not in b"ZX" or fields[17] != b"1"):
            parent, group, session = map(int, fields[1:4])
            found.append(_Process(pid, parent, group, session, Moment(int(fields[19]), pid)))
    return found

"""Finding and killing what a shell started. None of it needs a new process or thread."""

import contextlib
import os
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

# The process limit cannot be read from inside, so this many processes are taken to be what filled it.
_FLOOD = 32
_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")


class StartTime(NamedTuple):
    """Orders processes by when they started. A tick is 10 ms long, so the pid breaks ties."""

    tick: int
    pid: int


EARLIEST = StartTime(0, 0)


class _ProcessInfo(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    owner: int
    started: StartTime


class ProcessClock:
    def __init__(self) -> None:
        # Its last field is the newest pid. Kept open, it takes one system call to read.
        self._loadavg = os.open("/proc/loadavg", os.O_RDONLY)

    def now(self) -> StartTime:
        newest = int(os.pread(self._loadavg, 128, 0).split()[-1])
        return StartTime(time.clock_gettime_ns(time.CLOCK_BOOTTIME) // _TICK_NS, newest)

    def close(self) -> None:
        os.close(self._loadavg)


def send(target: int, number: int) -> None:
    """Signal a process, or with a negative `target` a group, which may be gone already."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(target, number)


def kill_started(shell: int, since: StartTime) -> bool:
    """Kill what `shell` has started after `since`, and say whether there was anything.

    Older jobs keep their new children, and a daemon that has left both the session and its parent lives on.
    """
    # Stopping a group is atomic, so nothing in it forks between the scan and the kill.
    with _paused(shell):
        children = defaultdict(list)
        table = {process.pid: process for process in _living()}
        for process in table.values():
            if process.pid != shell and process.started > since:
                parent = table.get(process.parent)
                is_orphan = process.session == shell and (parent is None or parent.session != shell)
                children[shell if is_orphan else process.parent].append(process)
        doomed = children.pop(shell, [])
        for process in doomed:
            doomed += children.pop(process.pid, [])
            if process.group == process.pid:
                send(-process.group, signal.SIGKILL)
            else:
                send(process.pid, signal.SIGKILL)
        return bool(doomed)


def kill_floods(shell: int | None) -> bool:
    """Kill the processes that filled the limit, sparing `shell` itself, and say whether there were any."""
    suspects = _suspects(shell)
    if len(suspects) < _FLOOD:
        return False
    # A large group is the likely culprit. With none, the flood is spread over many, and everything goes.
    groups = {group for group, size in Counter(each.group for each in suspects).items() if size >= _FLOOD}
    stopped: set[int] = set()
    # Each death would cut short one of the shell's few retries of its fork, and it exits after the last.
    with _paused(shell) if shell else contextlib.nullcontext():
        # All are stopped first. Each kill would free a place, in which the rest would fork again.
        while True:
            found = {each.pid for each in suspects if each.group in groups or not groups} - stopped
            if not found:
                break
            for pid in found:
                send(pid, signal.SIGSTOP)
            stopped |= found
            suspects = _suspects(shell)
        for pid in stopped:
            send(pid, signal.SIGKILL)
    return True


@contextlib.contextmanager
def _paused(group: int) -> Iterator[None]:
    send(-group, signal.SIGSTOP)
    try:
        yield
    finally:
        send(-group, signal.SIGCONT)


def _suspects(shell: int | None) -> list[_ProcessInfo]:
    # Outside a sandbox of our own, the student's uid may have processes that are none of our business.
    student = None
    if os.getpid() == 1:
        student = int(os.environ.get("CHALK_DEMOTE_ID", os.getuid()))
    return [
        process
        for process in _living()
        if process.pid not in (1, shell) and (process.session == shell or process.owner == student)
    ]


def _living() -> list[_ProcessInfo]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                # The name comes first, and may hold anything.
                fields = file.read(4096).rpartition(b")")[2].split()
                owner = os.fstat(file.fileno()).st_uid
        except OSError:
            continue
        # A zombie leader can still have running threads.
        if fields and (fields[0] not in b"ZX" or fields[17] != b"1"):
            parent, group, session = map(int, fields[1:4])
            found.append(_ProcessInfo(pid, parent, group, session, owner, StartTime(int(fields[19]), pid)))
    return found

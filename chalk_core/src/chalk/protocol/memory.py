"""What the kernel records about running out of memory."""

import contextlib
from dataclasses import dataclass

_NEAR_THE_LIMIT = 4 << 20  # The kernel charges memory in batches, so the peak can fall just short of the limit.


@dataclass
class MemoryRecord:
    """The history of one cgroup."""

    kills: int
    """How many of its processes the kernel has killed for memory, whoever's limit was met."""
    met_limit: bool
    """Whether the cgroup has ever reached a limit of its own."""

    @property
    def was_robbed(self) -> bool:
        """Whether a process was killed because the machine ran out, and not the cgroup."""
        return self.kills > 0 and not self.met_limit


def read_memory_record(cgroup: str) -> MemoryRecord | None:
    """The record of the cgroup in this folder, on v1 or v2, or None if it has no memory controller."""
    with contextlib.suppress(OSError):
        events = _read(f"{cgroup}/memory.events")
        return MemoryRecord(count_in(events, "oom_kill"), count_in(events, "oom") > 0)
    with contextlib.suppress(OSError, ValueError):
        kills = count_in(_read(f"{cgroup}/memory.oom_control"), "oom_kill")
        peak = int(_read(f"{cgroup}/memory.max_usage_in_bytes"))
        limit = int(_read(f"{cgroup}/memory.limit_in_bytes"))
        return MemoryRecord(kills, peak >= limit - _NEAR_THE_LIMIT)
    return None


def kernel_kills() -> int | None:
    """How many processes this machine's kernel has killed for memory, if it tells."""
    try:
        return count_in(_read("/proc/vmstat"), "oom_kill")
    except OSError:
        return None


def count_in(text: bytes, name: str) -> int:
    """The number after `name` in one of the kernel's lists of counters, or 0 if it is not listed."""
    lines = b"\n" + text
    for separator in (":", " "):
        _, found, rest = lines.partition(f"\n{name}{separator}".encode())
        if found:
            return int(rest.split(maxsplit=1)[0])
    return 0


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()

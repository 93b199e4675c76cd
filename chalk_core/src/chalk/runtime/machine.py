"""How much memory this machine has, and has left for sandboxes."""

import contextlib
import functools
import math
from pathlib import Path
from typing import NamedTuple

from chalk.protocol.memory import count_in

_CGROUPS = Path("/sys/fs/cgroup")


class _Version(NamedTuple):
    top: Path
    limit: str
    usage: str
    cache: str
    """The counter of cached files, which the kernel drops before it kills anything."""


_V1 = _Version(_CGROUPS / "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_V2 = _Version(_CGROUPS, "memory.max", "memory.current", "inactive_file")


def free_memory() -> float:
    """Bytes, under the machine's own size and every cgroup around this process. Infinite where nothing tells."""
    try:
        free = count_in(Path("/proc/meminfo").read_bytes(), "MemAvailable") << 10
    except OSError:
        return math.inf
    for folder, version in _limiting_cgroups():
        with contextlib.suppress(OSError, ValueError):
            limit = int((folder / version.limit).read_bytes())
            usage = int((folder / version.usage).read_bytes())
            cache = count_in((folder / "memory.stat").read_bytes(), version.cache)
            free = min(free, limit - usage + cache)
    return free


def memory_size(cgroup: Path | None = None) -> int:
    """Bytes, of the machine or of the smallest cgroup from this one up. By default it is this process's own."""
    limiting = _limiting_cgroups()
    if cgroup:
        limiting = [found for version in (_V1, _V2) for found in _limits_above(cgroup, version)]
    return min([_physical_memory(), *(int((folder / version.limit).read_bytes()) for folder, version in limiting)])


def _physical_memory() -> int:
    return count_in(Path("/proc/meminfo").read_bytes(), "MemTotal") << 10


@functools.cache
def _limiting_cgroups() -> list[tuple[Path, _Version]]:
    found = []
    for line in Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        version = _V1 if controllers else _V2
        found += _limits_above(version.top / path.lstrip("/"), version)
    return found


def _limits_above(cgroup: Path, version: _Version) -> list[tuple[Path, _Version]]:
    """Each cgroup, from this one up, that allows less than the machine has."""
    found = []
    for folder in (cgroup, *cgroup.parents):
        with contextlib.suppress(OSError, ValueError):  # On v2, a cgroup with no limit says "max".
            if int((folder / version.limit).read_bytes()) < _physical_memory():
                found.append((folder, version))
    return found

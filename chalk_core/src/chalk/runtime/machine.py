"""How much memory this machine has left for sandboxes."""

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


@functools.cache
def _limiting_cgroups() -> list[tuple[Path, _Version]]:
    size = count_in(Path("/proc/meminfo").read_bytes(), "MemTotal") << 10
    found = []
    for line in Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        version = _V1 if controllers else _V2
        own = Path(path.lstrip("/"))
        for folder in (version.top / each for each in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # On v2, a cgroup with no limit says "max".
                if int((folder / version.limit).read_bytes()) < size:
                    found.append((folder, version))
    return found

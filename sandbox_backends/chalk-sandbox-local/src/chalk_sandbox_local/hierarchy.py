"""Where on this machine a sandbox's cgroups can go."""

import contextlib
import hashlib
import os
import signal
import time
from pathlib import Path

from chalk.sdk import runtime

CONTROLLERS = ("memory", "pids", "cpu")
_ON_V1 = (*CONTROLLERS, "cpuacct")  # v2 counts CPU time without a controller.


def find_parents(proc: Path = Path("/proc/self")) -> dict[str, str]:
    """For each controller that this user may use, the cgroup in which to make sandboxes' cgroups."""
    lines = (line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines())
    own = {name: path for _, names, path in lines for name in names.split(",")}
    parents: dict[str, str] = {}
    for line in (proc / "mountinfo").read_text().splitlines():
        _, _, _, root, top, *_, kind, _, options = line.split(" ")
        if kind == "cgroup":
            for name in set(options.split(",")) & set(_ON_V1):
                folder = Path(top, os.path.relpath(own[name], root))
                if os.access(folder, os.W_OK):
                    parents[name] = str(folder)
        elif kind == "cgroup2" and "" in own:
            parents = _unified(Path(top, os.path.relpath(own[""], root)), Path(top)) | parents
    return parents


def _unified(own: Path, top: Path) -> dict[str, str]:
    # In v2 a cgroup that holds processes cannot limit children, so sandboxes go beside this process's.
    for folder in (own, *own.parents):
        if not folder.is_relative_to(top) or not os.access(folder / "cgroup.procs", os.W_OK):
            break
        control = folder / "cgroup.subtree_control"
        if "memory" in control.read_text().split():
            for name in set(CONTROLLERS) - set(control.read_text().split()):
                with contextlib.suppress(OSError):
                    control.write_text(f"+{name}")
            return {name: str(folder) for name in CONTROLLERS if name in control.read_text().split()}
    return {}


def prefix(project: Path) -> str:
    """How the names of a project's cgroups start. The owner's pid and a random word follow."""
    return f"chalk-{hashlib.sha256(os.fsencode(project)).hexdigest()[:10]}-"


def cpu_seconds(name: str) -> float | None:
    """How much one sandbox has used, if it has a cgroup that counts that."""
    parents = find_parents()
    with contextlib.suppress(KeyError, OSError):
        return runtime.read_cpu_seconds(f"{parents.get('cpuacct') or parents['cpu']}/{name}")
    return None


def sweep(project: Path, *, live: bool) -> list[str]:
    removed = set()
    for parent in set(find_parents().values()):
        for folder in Path(parent).glob(f"{prefix(project)}*"):
            if not live and Path("/proc", folder.name.split("-")[2]).exists():
                continue
            if _remove(folder):
                removed.add(folder.name)
    return sorted(removed)


def remove(name: str) -> None:
    """Remove one sandbox's cgroups."""
    for parent in set(find_parents().values()):
        _remove(Path(parent, name))


def _remove(folder: Path) -> bool:
    for _ in range(100):
        with contextlib.suppress(OSError):
            # v2 lists a process of another pid namespace as 0, which to `kill` means this process's group.
            for pid in set((folder / "cgroup.procs").read_text().split()) - {"0"}:
                os.kill(int(pid), signal.SIGKILL)
            folder.rmdir()
        if not folder.exists():
            return True
        time.sleep(0.02)
    return False

"""A sandbox's `/sys`: what programs read in order to size themselves, and nothing that identifies the machine."""

import os

from chalk_sandbox_local.warm import linux
from chalk_sandbox_local.warm.messages import HOST

_SHOWN = ("devices/system/cpu", "devices/system/node", "kernel/mm/transparent_hugepage")
_CGROUPS = "/sys/fs/cgroup"
# On cgroup v1, Java believes in no limit unless it finds all but the last of these mounted.
_CONTROLLERS = {"cpu", "cpuacct", "cpuset", "memory", "pids"}
_FLAGS = linux.RDONLY | linux.NOSUID | linux.NODEV | linux.NOEXEC


def prepare() -> None:
    """In the warm process: make the `/sys` that every sandbox gets a copy of."""
    os.mkdir("/sys")
    linux.mount("tmpfs", "/sys", "mode=755")
    for name in _SHOWN:
        if os.path.isdir(f"{HOST}/sys/{name}"):
            os.makedirs(f"/sys/{name}")
            linux.attach(linux.clone_tree(f"{HOST}/sys/{name}"), f"/sys/{name}")
    os.makedirs(_CGROUPS)
    for hierarchy in _v1_hierarchies(current_cgroups()):
        os.mkdir(f"{_CGROUPS}/{hierarchy}")
        for controller in set(hierarchy.split(",")) - {hierarchy}:
            os.symlink(hierarchy, f"{_CGROUPS}/{controller}")


def current_cgroups() -> dict[str, str]:
    """This process's cgroup in each hierarchy. v1 names a hierarchy by its controllers, and v2's name is empty."""
    with open("/proc/self/cgroup", "rb", buffering=0) as file:
        lines = [line.split(":", 2) for line in os.fsdecode(file.read()).splitlines()]
    return {hierarchy: path for _, hierarchy, path in lines}


def show_limits(inherited: dict[str, str], entered: dict[str, str]) -> None:
    """Mount the cgroups that were made for this sandbox, read-only. Its cgroup namespace puts each at the top."""
    own = {hierarchy for hierarchy, path in entered.items() if path != inherited[hierarchy]}
    if own == {""}:
        linux.mount("cgroup2", _CGROUPS, flags=_FLAGS)
    elif own:
        for hierarchy in _v1_hierarchies(entered):
            linux.mount("cgroup", f"{_CGROUPS}/{hierarchy}", hierarchy, _FLAGS)
            if hierarchy not in own:  # the host's other processes are in it too, so it is covered
                linux.mount("tmpfs", f"{_CGROUPS}/{hierarchy}", "mode=555", _FLAGS)


def _v1_hierarchies(cgroups: dict[str, str]) -> list[str]:
    return [hierarchy for hierarchy in cgroups if _CONTROLLERS.intersection(hierarchy.split(","))]

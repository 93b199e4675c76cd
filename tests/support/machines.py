"""A small machine for one command: cgroups (v1) of the test's own, and a RAM disk."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

from chalk.testing import wait_until

_TOP = Path("/sys/fs/cgroup")
CAN_BE_MADE = os.getuid() == 0 and all(os.access(_TOP / name / "tasks", os.W_OK) for name in ("memory", "cpu"))


def _own_cgroup(controller):
    lines = (line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines())
    path = next(path for _, names, path in lines if controller in names.split(","))
    return _TOP / controller / path.lstrip("/")


@contextlib.contextmanager
def small_machine(*, memory_mb=None, cpus=None):
    """Gives the words to put before a command, so that it and its sandboxes share these limits."""
    limits = {}
    if memory_mb:
        limits["memory"] = {"memory.limit_in_bytes": memory_mb << 20, "memory.swappiness": 0}
    if cpus:
        limits["cpu"] = {"cpu.cfs_quota_us": int(cpus * 100_000)}
    made = []
    try:
        for controller, files in limits.items():
            made.append(_own_cgroup(controller) / f"small-machine-{secrets.token_hex(4)}")
            made[-1].mkdir()
            for name, value in files.items():
                (made[-1] / name).write_text(str(value))
                assert int((made[-1] / name).read_text()) == value
        entering = "".join(f"echo 0 > {folder}/cgroup.procs && " for folder in made)
        yield ["sh", "-c", f'{entering}exec "$@"', "sh"]
    finally:
        for folder in made:
            wait_until(lambda folder=folder: _removed(folder))


def _removed(folder):
    with contextlib.suppress(OSError):
        folder.rmdir()
    return not folder.exists()


def on(machine, project):
    """Make `project` run the CLI on a small machine."""
    command = [*machine, *project.command()]
    project.command = lambda: command
    return project


@contextlib.contextmanager
def small_disk(folder, size):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small-disk", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(file):
    with contextlib.suppress(OSError), open(file, "wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass

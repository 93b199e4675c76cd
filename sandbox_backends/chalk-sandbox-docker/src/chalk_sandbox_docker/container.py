"""What a sandbox's container is made of, in the terms of Docker's API."""

import os
import re
import secrets
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from chalk.sdk import CAPABILITIES, ROOT_STUDENT_CAPABILITIES, Identity, Mount, RamDisk, SandboxSpec, layout, runtime

REPO = "chalk.repo"
PROJECT = "chalk.project"  # two repositories can share a name
OWNER = "chalk.owner"
CPU_PERIOD = 100_000
_OPEN_TO_ALL = {"/var/tmp", "/run/lock"}  # in Debian, Ubuntu and all that is built on them, beside /tmp


def labels_for(project: Path, owner: str) -> dict[str, str]:
    return {REPO: project.name, PROJECT: str(project), OWNER: owner}


def name_for(spec: SandboxSpec) -> str:
    words = (re.sub(r"[^A-Za-z0-9_.-]+", "-", word)[:60] for word in (spec.project.name, spec.label))
    return "-".join(["chalk-sandbox", *words, secrets.token_hex(4)])


def configure(
    spec: SandboxSpec, image: str, mounts: Sequence[Mount], *, owner: str, gpus: Sequence[str] = ()
) -> dict[str, Any]:
    """The request that creates the container. It holds no variable of the host: those travel over the channel."""
    uid, gid = runtime.user_for(spec.identity)
    has_hosts = any(mount.target == "/etc/hosts" for mount in mounts)
    capabilities = [] if spec.identity is Identity.TICKET else list(CAPABILITIES)
    entry = "chalk.proctor:main"
    variables = {}
    if spec.identity is Identity.TASK:  # Elsewhere the student is the proctor's own user, and nothing can be hidden.
        capabilities += layout.STARTING_CAPABILITIES
        entry = "chalk.proctor:main_in_container"
        variables = layout.STARTING_VARIABLES
    security = ["no-new-privileges"]
    if spec.identity is Identity.ROOT:
        capabilities = [*ROOT_STUDENT_CAPABILITIES, "SYS_ADMIN"]
        entry = "chalk.proctor:main_for_root_student"
        variables = layout.STARTING_VARIABLES
        security = []
    if mounts:  # Under SELinux they could be read only by relabelling the user's own files.
        security.append("label=disable")
    return {
        "Image": image,
        "Entrypoint": [*runtime.LENT_PYTHON, *runtime.python_arguments(entry)],
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "Cmd": [],
        "Healthcheck": {"Test": ["NONE"]},
        "User": f"{uid}:{gid}",
        "Hostname": "chalk",
        "WorkingDir": "/",  # the engine would make any other as root, and a RAM disk there would take its mode
        "Labels": {**labels_for(spec.project, owner), "chalk.ticket": spec.label},
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
        # This skips the engine's network set-up, half of a start, which is also what writes /etc/hosts.
        "NetworkDisabled": has_hosts,
        "HostConfig": {
            "AutoRemove": True,
            "Init": False,
            "LogConfig": {"Type": "none"},
            "NetworkMode": "none",
            "ExtraHosts": [] if has_hosts else ["chalk:127.0.0.1", *map(":".join, spec.hosts)],
            "Sysctls": {"net.ipv4.ip_unprivileged_port_start": "0"},
            "IpcMode": "private",
            "CapDrop": ["ALL"],
            "CapAdd": capabilities,
            "SecurityOpt": security,
            "ShmSize": spec.quota.disk // 4,
            "Tmpfs": {
                disk.target: f"rw,exec,nosuid,nodev,mode={disk.mode:o},size={disk.size},uid={uid},gid={gid}"
                for disk in _ram_disks(spec)
            },
            "Mounts": [_bind(mount) for mount in mounts],
            "DeviceRequests": [{"DeviceIDs": list(gpus), "Capabilities": [["gpu"]]}] if gpus else [],
        },
    }


def limits_for(spec: SandboxSpec, enforceable: Collection[str]) -> dict[str, int]:
    """The part of `HostConfig` that limits the container, as far as the engine can."""
    quota = spec.quota
    wanted = {
        "Memory": quota.memory,
        "MemorySwap": quota.memory,
        "PidsLimit": quota.processes,
        "CpuQuota": round(quota.cpus * CPU_PERIOD),
    }
    limits = {key: value for key, value in wanted.items() if key in enforceable}
    if "CpuQuota" in limits:
        limits["CpuPeriod"] = CPU_PERIOD
    return limits


def _ram_disks(spec: SandboxSpec) -> list[RamDisk]:
    """Only they have a hard limit, so they also cover the folders that most images let anyone write to."""
    covered = set() if spec.identity is Identity.ROOT else _OPEN_TO_ALL - {mount.target for mount in spec.mounts}
    return [*(RamDisk(folder, spec.quota.disk) for folder in covered), *spec.ram_disks]


def _bind(mount: Mount) -> dict[str, Any]:
    return {
        "Type": "bind",
        "Source": os.path.realpath(mount.source),
        "Target": mount.target,
        "ReadOnly": True,
        "BindOptions": {"NonRecursive": True},  # a mount below the source would stay writable
    }

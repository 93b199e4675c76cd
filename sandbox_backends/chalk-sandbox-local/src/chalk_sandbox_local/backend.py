"""The command's side: what a sandbox is to be, and the box that the warm process makes of it."""

import asyncio
import contextlib
import json
import os
import resource
import secrets
import socket
from collections.abc import Collection
from pathlib import Path

from chalk.sdk import (
    CAPABILITIES,
    ROOT_STUDENT_CAPABILITIES,
    Backend,
    Box,
    Ending,
    Identity,
    Image,
    Sandbox,
    SandboxSpec,
    Settings,
    Unavailable,
    UsageError,
    cache_dir,
    layout,
    runtime,
    ticket_spec,
    venvs,
)
from chalk_sandbox_local import hierarchy, ids, images
from chalk_sandbox_local.launching import check_platform, mount_pairs
from chalk_sandbox_local.warm.messages import ID_COUNT, REPORT, ExitReport, SandboxConfig
from chalk_sandbox_local.warm_process import WarmProcess

_CAPABILITIES = {
    Identity.TASK: list(CAPABILITIES),
    Identity.TICKET: [],
    Identity.ROOT: [*ROOT_STUDENT_CAPABILITIES, "SYS_ADMIN"],
}
_FALLBACKS = {
    "memory": "the proctor adds up what the sandbox holds, and kills the student's processes at the limit",
    "pids": "the student's processes are limited (RLIMIT_NPROC)",
    "cpu": "the sandbox gets a low priority and a subset of the cores",
}


class Local(Backend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        check_platform()
        self._cgroups = hierarchy.find_parents()
        self._toolchains = [(settings.project / Path(each).expanduser()).resolve() for each in settings.toolchains]
        for folder in self._toolchains:
            if not folder.is_dir():
                raise UsageError(f"The toolchain {folder} is not a folder.")
        self._private = [*venvs.site_folders(), cache_dir(), Path.home().resolve()]
        self._images: dict[object, tuple[Path, Image]] = {}
        self._warm = WarmProcess(self._cgroups)
        self.first_host_id = ids.base() or None  # An ordinary user cannot give files to the student's id.
        self._witness = runtime.OomWitness()

    async def check(self, spec: SandboxSpec) -> None:
        cores = os.cpu_count() or 1
        # Without a cgroup of their own, sandboxes stay in Chalk's.
        parent = self._cgroups.get("memory")
        memory = runtime.memory_size(Path(parent) if parent else None)
        self.memory_size = memory
        if spec.quota.declared_cpus > cores:
            raise Unavailable(f"The job needs {spec.quota.cpus:g} CPUs, and this machine has {cores}. See --cpus.")
        if spec.quota.declared_memory > max(memory, self.settings.memory_mb << 20):
            raise Unavailable(f"The job needs more memory than this machine's {memory >> 20} MiB. See --memory-mb.")
        if spec.image or spec.dockerfile:
            if not self.settings.backend and spec.identity is Identity.ROOT:
                raise Unavailable("An imported task is written for a container. Name --backend local to run it here.")
            if not self.settings.backend and ids.base() == 0:
                raise Unavailable(
                    "An ordinary user's copy of an image loses its owners. Name --backend local to accept that."
                )

    async def prepare(self, spec: SandboxSpec) -> None:
        if spec.image or spec.dockerfile:
            self._images[spec.image, spec.dockerfile] = await images.unpacked(spec, self.settings)
        await self._warm.prepare(preload=spec.root_venv)

    async def start(self, spec: SandboxSpec) -> Box:
        await self._warm.prepare(preload=spec.root_venv)
        cgroup = f"{hierarchy.prefix(self.settings.project)}{os.getpid()}-{secrets.token_hex(8)}"
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as handed_over:
            channel, their_channel = _socket_pair(on_failure, handed_over)
            status, their_status = _socket_pair(on_failure, handed_over)
            await self._warm.fork(cgroup, their_channel, their_status)
            status.setblocking(False)
            line = json.dumps(self._config(spec)._asdict()).encode() + b"\n"
            await asyncio.get_running_loop().sock_sendall(status, line)
            box = _LocalBox(status, cgroup, self._witness, self._warm)
            box.reader, box.writer = await asyncio.open_connection(sock=channel, limit=1 << 18)
            self._witness.watch(cgroup, is_on_this_kernel=True)
            on_failure.pop_all()
        box.limits_memory = "memory" in self._cgroups and spec.identity is not Identity.ROOT
        if "pids" not in self._cgroups:
            box.student_rlimits = {resource.RLIMIT_NPROC: spec.quota.processes}
        if spec.image or spec.dockerfile:
            box.image_id = self._images[spec.image, spec.dockerfile][1].id
        return box

    def image_of(self, spec: SandboxSpec) -> object:
        return self._images.get((spec.image, spec.dockerfile), (None,))[0]

    def _config(self, spec: SandboxSpec) -> SandboxConfig:
        root, image = self._images.get((spec.image, spec.dockerfile), (None, None))
        env = image.env if image else {}
        uid, gid = runtime.user_for(spec.identity)
        base = ids.base()
        if spec.identity is Identity.TICKET and not base:  # An ordinary user's ticket runs as that user.
            id_maps = [f"{uid} 0 1", f"{gid} 0 1"]
            owner = 0
        else:
            # It takes two lines, because one cannot span two of the warm process's own.
            id_maps = [f"0 {base} 1\n1 {base + 1} {ID_COUNT - 1}"] * 2
            owner = base + uid
        first_lines: dict[str, str] = {}
        if uid:
            first_lines |= runtime.account_lines(uid, gid, spec.home)
        if image:
            first_lines[layout.HOSTS] = runtime.OWN_HOSTS
        path = [*(f"{folder}/bin" for folder in self._toolchains), env.get("PATH", layout.DEFAULT_PATH)]
        memory = spec.quota.memory
        if spec.identity is Identity.ROOT:
            # A cgroup counts the files that are written here as memory, so the proctor keeps the task's own limit.
            memory += spec.quota.disk
        return SandboxConfig(
            uid=uid,
            gid=gid,
            id_maps=id_maps,
            owner=owner,
            capabilities=_CAPABILITIES[spec.identity],
            root_student=spec.identity is Identity.ROOT,
            hide_processes=spec.identity is Identity.TASK,
            image=str(root) if root else None,
            env={**env, "PATH": ":".join(path)},
            first_lines=first_lines,
            ram_disks=[(disk.target, disk.size, disk.mode) for disk in spec.ram_disks],
            disk_bases={disk.target: str(disk.base) for disk in spec.ram_disks if disk.base},
            written=layout.WRITTEN,
            site=layout.SITE if spec.root_venv else None,
            public=[layout.PYTHON_HOME, layout.BASE],
            shown=[str(folder) for folder in self._toolchains],
            mounts=mount_pairs(spec.mounts),
            hidden=[os.path.realpath(each) for each in spec.hidden] + [str(each) for each in self._private],
            memory=memory,
            disk=spec.quota.disk,
            cpus=spec.quota.cpus,
            processes=spec.quota.processes,
        )

    async def probe(self) -> list[str]:
        spec = ticket_spec("doctor", self.settings.replace(image=None))
        await self.prepare(spec)
        async with Sandbox.start(self, spec):
            pass
        facts = [f"namespaces, seccomp and RAM disks work; root inside is uid {ids.base() or os.getuid()} outside"]
        for name, fallback in _FALLBACKS.items():
            if name in self._cgroups:
                facts.append(f"{name}: a cgroup under {self._cgroups[name]}")
            else:
                facts.append(f"{name}: no cgroup, so {fallback}")
        if "memory" not in self._cgroups:
            facts.append("for cgroups, run Chalk as root, or on cgroup v2 under `systemd-run --user --scope`")
        return facts

    async def cleanup(self, *, live: bool) -> list[str]:
        return await asyncio.to_thread(hierarchy.sweep, self.settings.project, live=live)

    async def close(self) -> None:
        await self._warm.close()


def _socket_pair(ours: contextlib.ExitStack, theirs: contextlib.ExitStack) -> tuple[socket.socket, socket.socket]:
    """Each stack closes its own end."""
    our_end, their_end = socket.socketpair()
    ours.enter_context(our_end)
    theirs.enter_context(their_end)
    runtime.keep_from_forks(our_end.fileno(), their_end.fileno())
    return our_end, their_end


class _LocalBox(Box):
    """The warm process kills the sandbox when `status` is shut, and closes its end when all is gone."""

    def __init__(self, status: socket.socket, cgroup: str, witness: runtime.OomWitness, warm: WarmProcess) -> None:
        self._status = status
        self._cgroup = cgroup
        self._witness = witness
        self._warm = warm

    async def cpu_seconds(self) -> float | None:
        return hierarchy.cpu_seconds(self._cgroup)

    def note_imports(self, modules: Collection[str]) -> None:
        self._warm.note_imports(modules)

    async def remove(self) -> Ending:
        machine_ran_out = self._witness.machine_ran_out(self._cgroup)
        outlived_every_kill = self._witness.rules_out(self._cgroup)
        said = b""
        with self._status, contextlib.suppress(ConnectionError):
            self._status.shutdown(socket.SHUT_WR)
            while chunk := await asyncio.get_running_loop().sock_recv(self._status, 4096):
                said = (said + chunk)[-4096:]
        printed, has_report, text = said.partition(REPORT)
        detail = printed.decode(errors="replace")
        if not has_report:  # The warm process has died, and nothing else would remove the cgroups.
            await asyncio.to_thread(hierarchy.remove, self._cgroup)
            return Ending(detail=detail, machine_ran_out=machine_ran_out)
        report = ExitReport(*json.loads(text))
        if report.memory is None:
            return Ending(detail=detail, machine_ran_out=machine_ran_out)
        memory = runtime.MemoryRecord(*report.memory)
        if report.was_killed and memory.kills and memory.met_limit and not outlived_every_kill:
            return Ending(True, "It ran out of memory.", memory)
        return Ending(False, detail, memory)

"""What a sandbox backend is asked for, and what it promises."""

import abc
import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from chalk.protocol import layout
from chalk.protocol.errors import Unavailable
from chalk.protocol.layout import Identity
from chalk.protocol.memory import MemoryRecord
from chalk.runtime import Mount

if TYPE_CHECKING:
    from chalk.engine.settings import Settings

CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID")
"""All that root keeps in a sandbox: enough to demote, own files and kill."""
ROOT_STUDENT_CAPABILITIES = (
    *CAPABILITIES,
    *("AUDIT_WRITE", "FSETID", "MKNOD", "NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETPCAP", "SYS_CHROOT"),
)
"""What it keeps where the student may be root. These are Docker's defaults, which imported tasks are written for."""


@dataclass(frozen=True)
class RamDisk:
    target: str
    size: int
    mode: int = 0o1777
    base: Path | None = None
    """A host folder whose files it starts with, as an overlay whose upper layer is also shown at `layout.WRITTEN`.

    Only a backend with a `first_host_id` is given one, and only for the working directory.
    """


@dataclass(frozen=True)
class Quota:
    """The limits on a whole sandbox."""

    cpus: float
    memory: int
    """Bytes, for its processes and its RAM disks together."""
    disk: int
    """Bytes, for whatever is written outside the RAM disks."""
    processes: int
    gpus: int = 0
    declared_cpus: float = 0
    """What the task itself says that it needs. A limit from the settings is only a ceiling."""
    declared_memory: int = 0
    asked_memory: int = 0
    """Bytes that the task or a setting names. It is 0 for the default, which is lowered on a small machine."""
    asked_disk: int = 0

    def around_gvisor(self) -> "Quota":
        """The limits to put on a container that gVisor runs. The proctor keeps the sandbox's own from inside.

        These leave room for gVisor's own memory and threads, and for a file of its that grows by a gibibyte at a time.
        """
        return replace(
            self,
            memory=self.memory + self.memory // 8 + (256 << 20),
            processes=4 * self.processes + 512,
            disk=2 * self.disk + (1 << 30),
        )


@dataclass(frozen=True)
class SandboxSpec:
    """Everything that a backend needs to start one sandbox. See `task_spec` and `ticket_spec`."""

    identity: Identity
    project: Path
    label: str
    """The task's or ticket's id."""
    quota: Quota
    workdir: str = layout.WORKDIR
    home: str = layout.WORKDIR
    image: str | None = None
    """None means the backend's default."""
    dockerfile: Path | None = None
    """Built, with its folder as the context, when there is no `image`."""
    root_venv: bool = False
    ram_disks: tuple[RamDisk, ...] = ()
    """Owned by the proctor's user. One may be the parent of a mount."""
    mounts: tuple[Mount, ...] = ()
    """A backend without host mounts ignores these, and the core sends them over the channel."""
    hidden: tuple[Path, ...] = ()
    """Host folders that must not show, for a backend that shows any of the host."""
    built: Path | None = None
    """What the task's `build_cmd` made. The core puts it in place."""
    hosts: tuple[tuple[str, str], ...] = ()
    """Names, each with an address on the sandbox's loopback. The core adds those that `/etc/hosts` lacks."""
    has_student: bool = True
    """False for a service's own sandbox."""
    run_id: int = 0
    """The sandboxes of one run share it. A run may wait for a further sandbox while it holds others."""


@dataclass(frozen=True)
class Ending:
    """Why a sandbox ended by itself."""

    out_of_memory: bool = False
    """The kernel killed the proctor for memory, or the backend ended the sandbox for passing its disk quota."""
    detail: str = ""
    memory: MemoryRecord | None = None
    """The last record of the sandbox's cgroup, if the backend can read it."""
    machine_ran_out: bool = False
    """The machine's own lack of memory may have cost the sandbox a process, and no such record can tell."""


class Box(abc.ABC):
    """A started sandbox, with the proctor as its first process."""

    reader: asyncio.StreamReader
    """The proctor's standard output, byte for byte."""
    writer: asyncio.StreamWriter
    """The proctor's standard input. When it closes, or Chalk dies, the sandbox must go away by itself."""
    student_rlimits: Mapping[int, int] = {}
    """Resource limits for the student's processes, where the backend cannot limit the sandbox as a whole."""
    limits_memory: bool = True
    """Whether `quota.memory` holds for the sandbox as a whole. If not, the proctor enforces it."""
    image_id: str | None = None
    mounted: Collection[Mount] = ()
    """Without host mounts: those of `spec.mounts` that are in place all the same, and need not be sent."""
    oci_runtime: str | None = None
    """The name of what runs the container, such as `runc` or gVisor's `runsc`."""

    async def measure_disk(self) -> None:  # noqa: B027
        """For a backend that measures writes and cannot refuse them: look now, so that `remove` can report it."""

    async def cpu_seconds(self) -> float | None:
        """How much the sandbox has used, as seen from outside. It is asked once the proctor has fallen silent.

        Under gVisor it is also asked for each reading of a clock, as gVisor's own count includes time spent waiting.
        """
        return None

    def note_imports(self, modules: Collection[str]) -> None:  # noqa: B027
        """Told what the proctor found slow to import. A backend that forks can pass it to `chalk.proctor.preload`."""

    @abc.abstractmethod
    async def remove(self) -> Ending:
        """Kill whatever still runs, and return once nothing is left. Called once."""


@dataclass(frozen=True)
class Image:
    """An image that one backend has resolved, for another to unpack or push."""

    id: str
    env: Mapping[str, str]
    export: Callable[[Path], None]
    """Writes the file system as a tar file. It blocks."""
    config: Mapping[str, object] = field(default_factory=dict)
    """How it would start, as OCI defines that."""
    push: Callable[[str, str], None] | None = None
    """Sends it to a registry, as this repository and tag. It blocks."""
    architecture: str = "amd64"


class Backend(abc.ABC):
    """Starts the proctor in isolation. One instance serves all the runs of a command."""

    host_mounts: bool = True
    root_student: bool = True
    gpus: bool = False
    uses_this_machine: bool = True
    """Whether its sandboxes take this machine's memory, so that runs must wait when there is too little."""
    memory_size: int | None = None
    """Bytes of memory on the machine that its sandboxes run on, once it is prepared. Default limits are fit to it."""
    platform: str | None = None
    """uv's name for the sandbox's platform, when wheels for this machine would not run there."""
    first_host_id: int | None = None
    """Set this, to the host's id for the sandbox's root, to be given `RamDisk.base` and spare each run a copy."""

    def __init__(self, settings: "Settings") -> None:
        self.settings = settings

    async def check(self, spec: SandboxSpec) -> None:  # noqa: B027
        """Raise `Unavailable` for whatever rules `spec` out and can be told at once, with nothing built or fetched."""

    @abc.abstractmethod
    async def prepare(self, spec: SandboxSpec) -> None:
        """Do the slow work that sandboxes like this share, or raise `Unavailable` with reason and remedy."""

    @abc.abstractmethod
    async def start(self, spec: SandboxSpec) -> Box:
        """Start a sandbox like one that was prepared. If this fails or is cancelled, nothing is left."""

    @abc.abstractmethod
    async def probe(self) -> list[str]:
        """For `chalk doctor`: facts about how sandboxes run here, or `Unavailable`. It builds no image."""

    def image_of(self, spec: SandboxSpec) -> object:
        """What changes whenever the image of a prepared `spec` does. Builds are cached under it."""
        return spec.image, spec.dockerfile and spec.dockerfile.read_bytes()

    async def resolve_image(self, spec: SandboxSpec) -> Image:
        """For a backend that has an image store: the image that `spec` names, built if need be."""
        raise Unavailable("it has no images")

    async def cleanup(self, *, live: bool) -> list[str]:
        """Remove and name this project's leftovers; with `live`, its running sandboxes too."""
        return []

    async def close(self) -> None:  # noqa: B027
        """Release whatever `prepare` holds."""

"""What the command and the warm process say to each other."""

from typing import NamedTuple

ID_COUNT = 65536
HOST = "/host"  # where the warm process sees the machine's root


# On the control socket.
MAP_ME = b"M"  # The warm process has made a user namespace, and waits for its ids.
READY = b"R"
PRELOAD = b"P"  # The tools and modules to import follow, as JSON.
FORK = b"F"  # The name of the sandbox's cgroup follows.

REPORT = b"\0"  # On a sandbox's status socket, this ends what the proctor printed and begins its `ExitReport`.


class Template(NamedTuple):
    """What all the sandboxes of one warm process share."""

    own_namespace: bool
    base: int
    runtime: list[tuple[str, str]]
    hosts: str  # the text of `/etc/hosts`
    command: list[str]
    cgroups: dict[str, str]
    tools: dict[str, str]


class SandboxConfig(NamedTuple):
    """One sandbox. Only the fork reads it."""

    uid: int
    gid: int
    id_maps: list[str]
    owner: int  # the proctor's id, as the warm process sees it
    capabilities: list[str]
    root_student: bool
    hide_processes: bool
    image: str | None
    env: dict[str, str]
    first_lines: dict[str, str]  # what each of these files in `/etc` must start with
    ram_disks: list[tuple[str, int, int]]
    disk_bases: dict[str, str]  # the host folder that a RAM disk is an overlay of
    written: str  # where that overlay's upper layer is shown
    site: str | None
    public: list[str]
    shown: list[str]  # host folders that appear at their own paths
    mounts: list[tuple[str, str]]
    hidden: list[str]
    memory: int  # in bytes, as is `disk`
    disk: int
    cpus: float
    processes: int


class ExitReport(NamedTuple):
    """How a sandbox ended."""

    was_killed: bool
    memory: tuple[int, bool] | None  # the fields of its cgroup's `MemoryRecord`

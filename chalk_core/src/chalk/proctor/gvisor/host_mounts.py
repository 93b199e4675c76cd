"""Keeping the host's read-only mounts read-only.

Asked to open a file there with `O_TRUNC`, gVisor empties it on the host, and only then refuses. Its overlay refuses in
time. So each such folder is covered with an overlay of itself, and each single file with a copy.
"""

import os
import shutil
import stat
from pathlib import PurePath

from chalk.proctor.mount_table import MountedFileSystem, read_mount_table
from chalk.proctor.user_namespace import call

_READ_ONLY = 1
_REMOUNT = 0x20
_BIND = 0x1000
_DETACH = 2
_EMPTY_FOLDER = "/proc/fs"
_STAGING = "/proc/irq"


def cover_host_mounts() -> None:
    table = read_mount_table()
    exposed = [mount.point for mount in table if _is_the_hosts(mount)]
    # A cover hides the mounts below it, which are opened first and then put back.
    affected = {mount.point: mount for mount in table if any(map(PurePath(mount.point).is_relative_to, exposed))}
    originals = {point: os.open(point, os.O_PATH) for point in sorted(affected)}
    _mount("tmpfs", _STAGING, "tmpfs")
    for point, descriptor in originals.items():
        original = f"/proc/self/fd/{descriptor}"
        if not _is_the_hosts(affected[point]):
            _mount(original, point, flags=_BIND)
        elif stat.S_ISDIR(os.fstat(descriptor).st_mode):
            # An overlay with no upper layer needs two lower ones.
            _mount("overlay", point, "overlay", _READ_ONLY, f"lowerdir={original}:{_EMPTY_FOLDER}")
        else:
            _mount(shutil.copy(original, f"{_STAGING}/{descriptor}"), point, flags=_BIND)
            _mount("", point, flags=_REMOUNT | _BIND | _READ_ONLY)
        os.close(descriptor)
    call("umount2", _STAGING.encode(), _DETACH)


def _is_the_hosts(mount: MountedFileSystem) -> bool:
    return mount.kind == "9p" and mount.is_read_only and mount.point != "/"


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())

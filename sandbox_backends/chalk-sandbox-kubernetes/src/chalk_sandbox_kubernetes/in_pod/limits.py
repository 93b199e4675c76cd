"""The settings of the container's own cgroup for which a pod's description has no field."""

import contextlib
import os
import struct

from chalk.proctor import call_libc

_TOP = "/sys/fs/cgroup"
_OPEN_TREE = 428
_MOUNT_SETATTR = 442
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_CLONE_TREE = 1
_READ_ONLY = 1


def limit_processes(most: int) -> bool:
    """Whether it could. A cgroup v2 that is mounted with `nsdelegate` refuses."""
    return _write(f"{_TOP}/pids", "pids.max", most) or _write(_TOP, "pids.max", most)


def kill_one_process_at_a_time() -> None:
    """On cgroup v2, the kubelet has the kernel kill the whole container when the student runs out of memory."""
    _write(_TOP, "memory.oom.group", 0)


def _write(folder: str, name: str, value: int) -> bool:
    """The cgroup is mounted read-only, so this goes through a copy of the mount that only this function sees."""
    if not os.path.exists(f"{folder}/{name}"):
        return False
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        copy = call_libc("syscall", _OPEN_TREE, _AT_FDCWD, folder.encode(), _CLONE_TREE)
        stack.callback(os.close, copy)
        writable = struct.pack("4Q", 0, _READ_ONLY, 0, 0)  # These are the flags to set, and those to clear.
        call_libc("syscall", _MOUNT_SETATTR, copy, b"", _AT_EMPTY_PATH, writable, len(writable))
        with open(f"/proc/self/fd/{copy}/{name}", "wb", buffering=0) as file:
            file.write(b"%d" % value)
        return True
    return False

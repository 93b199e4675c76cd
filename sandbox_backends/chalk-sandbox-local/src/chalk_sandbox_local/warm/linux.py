"""The system calls that Python 3.11 does not wrap, or that builds for old C libraries leave out, as conda's do."""

import ctypes
import os
import struct

libc = ctypes.CDLL(None, use_errno=True)

# The flags of `unshare`.
NEWNS = 0x20000
NEWCGROUP = 0x2000000
NEWUTS = 0x4000000
NEWIPC = 0x8000000
NEWUSER = 0x10000000
NEWPID = 0x20000000
NEWNET = 0x40000000

# The flags of `mount`.
RDONLY = 1
NOSUID = 2
NODEV = 4
NOEXEC = 8
REC = 0x4000
PRIVATE = 0x40000

# The numbers of system calls. Only the first differs between x86-64 and Arm64.
_PIVOT_ROOT = 155 if os.uname().machine == "x86_64" else 41
_OPEN_TREE = 428
_MOVE_MOUNT = 429
_PIDFD_OPEN = 434
_CLOSE_RANGE = 436
_MOUNT_SETATTR = 442

_LAST_FD = 2**32 - 1
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_OPEN_TREE_CLONE = 1
_MOVE_FROM_FD = 4
_MOVE_FOLLOWING_LINKS = 0x10
_MNT_DETACH = 2
_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION_3 = 0x20080522
_CAPABILITIES = {
    "CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "FSETID": 4, "KILL": 5, "SETGID": 6, "SETUID": 7, "SETPCAP": 8,
    "NET_BIND_SERVICE": 10, "NET_RAW": 13, "SYS_CHROOT": 18, "SYS_ADMIN": 21, "MKNOD": 27, "AUDIT_WRITE": 29,
    "SETFCAP": 31,
}  # fmt: skip


def call(name: str, *arguments: object, about: str = "") -> int:
    """Call the C library, and raise what it reports."""
    result = getattr(libc, name)(*map(_for_c, arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{about or name}: {os.strerror(code)}")
    return int(result)


def _for_c(argument: object) -> object:
    if isinstance(argument, str):
        return os.fsencode(argument)
    if isinstance(argument, int):
        return ctypes.c_long(argument)
    return argument


def pidfd_open(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    return call("syscall", _PIDFD_OPEN, pid, 0, about="pidfd_open")


def close_from(first: int) -> None:
    """Close `first` and every higher descriptor. `os.closerange` may try each of a million in turn."""
    call("syscall", _CLOSE_RANGE, first, _LAST_FD, 0, about="close_range")


def mount(kind: str, target: str, options: str = "", flags: int = NOSUID | NODEV) -> None:
    call("mount", kind, target, kind, flags, options, about=f"mounting {kind} at {target}")


def clone_tree(source: str, flags: int = RDONLY | NOSUID | NODEV) -> int:
    """A copy of `source` and the mounts below it, attached nowhere yet."""
    about = f"bind-mounting {source}"
    tree = call("syscall", _OPEN_TREE, _AT_FDCWD, source, _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC, about=about)
    change = struct.pack("QQQQ", flags, 0, 0, 0)
    call("syscall", _MOUNT_SETATTR, tree, "", _AT_EMPTY_PATH | _AT_RECURSIVE, change, len(change), about=about)
    return tree


def attach(tree: int, target: str) -> None:
    flags = _MOVE_FROM_FD | _MOVE_FOLLOWING_LINKS
    call("syscall", _MOVE_MOUNT, tree, "", _AT_FDCWD, target, flags, about=f"mounting at {target}")
    os.close(tree)


def pivot_root(new: str, put_old: str | None = None) -> None:
    """Make `new` the root. The old one stays at `put_old` below it, or else goes."""
    os.chdir(new)
    call("syscall", _PIVOT_ROOT, ".", put_old or ".", about="pivot_root")
    if put_old is None:
        call("umount2", ".", _MNT_DETACH)
    os.chdir("/")


def become(uid: int, gid: int, capabilities: list[str]) -> None:
    """Take these ids, and give up every other capability for good."""
    kept = {_CAPABILITIES[name] for name in capabilities}
    with open("/proc/sys/kernel/cap_last_cap", "rb", buffering=0) as last:
        for number in set(range(int(last.read()) + 1)) - kept:
            call("prctl", _PR_CAPBSET_DROP, number, 0, 0, 0)
    os.setgroups([])
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    mask = sum(1 << number for number in kept)
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), struct.pack("6I", mask, mask, 0, 0, 0, 0))


def write(path: str, text: object) -> None:
    """One write to a file of the kernel's."""
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, str(text).encode())
    finally:
        os.close(fd)

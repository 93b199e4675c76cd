"""A sandbox's user namespace, made so that its student cannot use up what its neighbours need.

The kernel counts inotify instances and watches for each user, and charges all that a user namespace holds to the
user who made it.
"""

import contextlib
import ctypes
import os
from pathlib import Path

NEW_USER_NAMESPACE = 0x10000000
_PR_SET_SECUREBITS = 28
_KEEP_CAPABILITIES_ON_SETUID = 4  # This is SECBIT_NO_SETUID_FIXUP, which a new user namespace clears.
_FIRST_UNUSED_ID = 0x7001_0000  # It is above the ranges that useradd, LDAP, systemd and the `local` backend hand out.
_SHARES = 8
_libc = ctypes.CDLL(None, use_errno=True)


def is_host_root() -> bool:
    """Root in a user namespace with few ids, as in a rootless container, is no more than an ordinary user."""
    return os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split() == ["0", "0", str(2**32 - 1)]


def enter_user_namespace(proc: str = "/proc") -> None:
    """Enter a new one, in which no id is mapped yet. `proc` is a `/proc` whose settings can be written."""
    if is_host_root():
        _enter_as_a_new_user()
    else:
        _enter_with_a_share(Path(proc))


def _enter_as_a_new_user() -> None:
    """Root can give each sandbox a whole allowance, by taking an id that nobody has."""
    call("prctl", _PR_SET_SECUREBITS, _KEEP_CAPABILITIES_ON_SETUID, 0, 0, 0)
    os.setresuid(-1, _FIRST_UNUSED_ID + int.from_bytes(os.urandom(3)), -1)
    call("unshare", NEW_USER_NAMESPACE)


def _enter_with_a_share(proc: Path) -> None:
    """An ordinary user has one allowance, for every sandbox and for the user's own programs."""
    shares = {}
    for name in ("instances", "watches"):
        with contextlib.suppress(FileNotFoundError):
            shares[name] = int((proc / f"sys/fs/inotify/max_user_{name}").read_bytes()) // _SHARES
    call("unshare", NEW_USER_NAMESPACE)
    for name, share in shares.items():
        (proc / f"sys/user/max_inotify_{name}").write_text(str(share))  # This is the new namespace's own limit.


def call(function: str, *arguments: object) -> int:
    """Call the C library, and raise what it reports."""
    result: int = getattr(_libc, function)(*arguments)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return result

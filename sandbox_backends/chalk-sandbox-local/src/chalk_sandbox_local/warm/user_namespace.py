"""A sandbox's user namespace, made so that its student cannot use up what its neighbours need.

The kernel counts inotify instances and watches for each user, and charges all that a user namespace holds to the
user who made it.
"""

import contextlib
import os

from chalk_sandbox_local.warm import linux
from chalk_sandbox_local.warm.order import ID_COUNT

_PR_SET_SECUREBITS = 28
_KEEP_CAPABILITIES_ON_SETUID = 4  # SECBIT_NO_SETUID_FIXUP, which a new user namespace clears
_SHARES = 8


def enter_user_namespace(base: int) -> None:
    if base:
        _enter_as_a_new_user(base)
    else:
        _enter_with_a_share()


def _enter_as_a_new_user(base: int) -> None:
    """Root can give each sandbox a whole allowance, by taking an id that nobody has."""
    owner = base + ID_COUNT + int.from_bytes(os.urandom(3))
    linux.call("prctl", _PR_SET_SECUREBITS, _KEEP_CAPABILITIES_ON_SETUID, 0, 0, 0)
    os.setresuid(-1, owner, -1)
    linux.call("unshare", linux.NEWUSER)


def _enter_with_a_share() -> None:
    """An ordinary user has one allowance, for every sandbox and for the user's own programs."""
    shares = {}
    for name in ("instances", "watches"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/sys/fs/inotify/max_user_{name}", "rb") as file:
            shares[name] = int(file.read()) // _SHARES
    linux.call("unshare", linux.NEWUSER)
    for name, share in shares.items():
        linux.write(f"/proc/sys/user/max_inotify_{name}", share)  # this namespace's own limit

"""Hiding root's processes from the student in a container, whose engine mounts `/proc` with all of them showing.

Changing that mount takes a capability which a sandbox must not keep. So the backend lends it for the start, with the
variables that could run an image's code removed, and the proctor gives it up for good before it does anything else.
"""

import ctypes
import json
import os
import struct
from collections.abc import Iterable

from chalk.proctor.student import libc
from chalk.protocol.layout import HIDING_CAPABILITIES, HIDING_VARIABLES

_FSCONFIG, _FSPICK = 431, 433
_SET_STRING, _RECONFIGURE = 1, 7
_AT_FDCWD = -100
_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION_3 = 0x20080522


def hide_processes() -> bool:
    """Say whether it worked. Call this before any other thread starts."""
    is_hidden = _remount_proc()
    end_privileged_start(HIDING_CAPABILITIES)
    return is_hidden


def end_privileged_start(lent_capabilities: Iterable[str]) -> None:
    _give_back([HIDING_CAPABILITIES[name] for name in lent_capabilities])
    _restore_variables()


def _remount_proc() -> bool:
    context = libc.syscall(_FSPICK, _AT_FDCWD, b"/proc", 0)
    if context < 0:
        return False
    try:
        # Root's group still sees every process.
        for name, value in ((b"hidepid", b"2"), (b"gid", b"0")):
            if libc.syscall(_FSCONFIG, context, _SET_STRING, name, value, 0):
                return False
        return not libc.syscall(_FSCONFIG, context, _RECONFIGURE, None, None, 0)
    finally:
        os.close(context)


def _give_back(capabilities: list[int]) -> None:
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    sets = (ctypes.c_uint32 * 6)()
    failures = libc.capget(header, sets)
    for number in capabilities:
        failures |= libc.prctl(_PR_CAPBSET_DROP, number, 0, 0, 0)
        for index in range(3):  # These are the effective, permitted and inheritable sets.
            sets[index] &= ~(1 << number)
    if failures | libc.capset(header, sets):
        raise OSError(ctypes.get_errno(), "The proctor could not give up its capabilities")


def _restore_variables() -> None:
    image = json.loads(os.environ.get("CHALK_IMAGE_CONFIG", "{}"))
    for name in HIDING_VARIABLES:
        os.environ.pop(name, None)
    for line in image.get("Env") or ():
        name, _, value = line.partition("=")
        if name in HIDING_VARIABLES:
            os.environ[name] = value

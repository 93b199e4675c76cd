"""Reading this process's capabilities, and giving them up."""

import ctypes
import struct
from pathlib import Path

from chalk.proctor.user_namespace import call

_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION_3 = 0x20080522


def capabilities() -> set[int]:
    """The numbers of those that this process has or could gain."""
    status = Path("/proc/self/status").read_bytes()
    mask = int(status.partition(b"\nCapBnd:")[2].split()[0], 16)
    return {number for number in range(mask.bit_length()) if mask >> number & 1}


def keep_only(kept: set[int], held: set[int]) -> None:
    """The calling thread gives up the rest of `held` for good."""
    for number in held - kept:
        call("prctl", _PR_CAPBSET_DROP, number, 0, 0, 0)
    mask = sum(1 << number for number in kept)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    call("capset", header, struct.pack("6I", mask, mask, 0, 0, 0, 0))

"""The system call filter, on every backend. It shuts the parts of the kernel that namespaces do not divide or that an
unprivileged process could use to get privileges back."""

import ctypes
import errno
import os
import socket
import struct

from chalk.proctor.student import libc

_IS_X86 = os.uname().machine == "x86_64"

# Each call's number on x86-64 and on Arm64.
_REFUSED = {
    "acct": (163, 89), "add_key": (248, 217), "bpf": (321, 280), "delete_module": (176, 106),
    "fanotify_init": (300, 262), "finit_module": (313, 273), "init_module": (175, 105),
    "kexec_file_load": (320, 294), "kexec_load": (246, 104), "keyctl": (250, 219), "mount": (165, 40),
    "open_by_handle_at": (304, 265), "perf_event_open": (298, 241), "pivot_root": (155, 41),
    "quotactl": (179, 60), "reboot": (169, 142), "request_key": (249, 218), "setns": (308, 268),
    "swapoff": (168, 225), "swapon": (167, 224), "syslog": (103, 116), "umount2": (166, 39),
    "unshare": (272, 97), "userfaultfd": (323, 282),
}  # fmt: skip
_CLONE, _SOCKET, _PRLIMIT, _ARCHITECTURE = (56, 41, 302, 0xC000003E) if _IS_X86 else (220, 198, 261, 0xC00000B7)
# io_uring, the new mount calls and clone3, whose flags a filter cannot read. Programs do without them.
_ABSENT = (*range(425, 434), 435, 442, 443)
_FIRST_UNKNOWN = 457
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)  # AF_VSOCK has no namespaces
_NAMESPACES = 0x7E020000  # every CLONE_NEW flag

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT, _THIRD_ARGUMENT = 0, 4, 16, 32
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER_MODE = 22, 38, 2
_VERDICTS = {"allow": 0x7FFF0000, "refuse": 0x50000 | errno.EPERM, "absent": 0x50000 | errno.ENOSYS}


def _assemble() -> bytes:
    # An instruction is its code, its operand, and the labels to jump to if true and if false. A string is a label.
    source: list[str | tuple[int, int, str, str]] = [
        (_LOAD, _ARCH, "", ""),
        (_IF_EQUAL, _ARCHITECTURE, "", "absent"),
        (_LOAD, _NUMBER, "", ""),
        (_IF_AT_LEAST, _FIRST_UNKNOWN, "absent", ""),
        *((_IF_EQUAL, number, "absent", "") for number in _ABSENT),
        *((_IF_EQUAL, numbers[not _IS_X86], "refuse", "") for numbers in _REFUSED.values()),
        # A process may set only its own limits. The proctor's threads have ids that no filter could list.
        (_IF_EQUAL, _PRLIMIT, "", "clone"),
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        (_IF_EQUAL, 0, "allow", ""),
        (_LOAD, _THIRD_ARGUMENT, "", ""),
        (_IF_EQUAL, 0, "", "refuse"),
        (_LOAD, _THIRD_ARGUMENT + 4, "", ""),
        (_IF_EQUAL, 0, "allow", "refuse"),
        "clone",
        (_IF_EQUAL, _CLONE, "", "socket"),
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        (_IF_ANY_BIT, _NAMESPACES, "refuse", "allow"),
        "socket",
        (_IF_EQUAL, _SOCKET, "", "allow"),
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        *((_IF_EQUAL, family, "allow", "") for family in _FAMILIES),
    ]
    for name in ("refuse", "absent", "allow"):
        source += [name, (_RETURN, _VERDICTS[name], "", "")]
    program: list[tuple[int, int, str, str]] = []
    labels = {}
    for line in source:
        if isinstance(line, str):
            labels[line] = len(program)
        else:
            program.append(line)
    return b"".join(
        struct.pack("HBBI", code, *(labels[label] - at - 1 if label else 0 for label in jumps), operand)
        for at, (code, operand, *jumps) in enumerate(program)
    )


_PROGRAM = ctypes.create_string_buffer(_CODE := _assemble())


def install() -> None:
    """Call this before any other thread starts."""
    program = struct.pack("HP", len(_CODE) // 8, ctypes.addressof(_PROGRAM))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if libc.prctl(_PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0):
        # An emulator of another CPU takes no filter, and then the engine's own has to do.
        with open("/proc/self/status", "rb") as status:
            if b"\nSeccomp:\t2\n" not in status.read():
                raise OSError(ctypes.get_errno(), "This kernel has no seccomp filters")

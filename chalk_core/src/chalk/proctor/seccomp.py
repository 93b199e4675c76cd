"""The system call filter, on every backend. It shuts the parts of the kernel that namespaces do not divide or that an
unprivileged process could use to get privileges back."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable, Iterator

from chalk.proctor.student import libc

_IS_X86 = os.uname().machine == "x86_64"

# Each call's number on x86-64, on Arm64 and on 32-bit x86.
_X86_64, _ARM64, _I386 = range(3)
_ARCHITECTURES = (0xC000003E, 0xC00000B7, 0x40000003)
_REFUSED = {
    "acct": (163, 89, 51), "add_key": (248, 217, 286), "bpf": (321, 280, 357), "delete_module": (176, 106, 129),
    "fanotify_init": (300, 262, 338), "finit_module": (313, 273, 350), "init_module": (175, 105, 128),
    "kexec_file_load": (320, 294, None), "kexec_load": (246, 104, 283), "keyctl": (250, 219, 288),
    "mount": (165, 40, 21), "open_by_handle_at": (304, 265, 342), "perf_event_open": (298, 241, 336),
    "pivot_root": (155, 41, 217), "quotactl": (179, 60, 131), "reboot": (169, 142, 88),
    "request_key": (249, 218, 287), "setns": (308, 268, 346), "swapoff": (168, 225, 115), "swapon": (167, 224, 87),
    "syslog": (103, 116, 103), "umount": (None, None, 22), "umount2": (166, 39, 52), "unshare": (272, 97, 310),
    "userfaultfd": (323, 282, 374),
}  # fmt: skip
_CLONE = (56, 220, 120)
_SOCKET = (41, 198, 359)
_PRLIMIT = (302, 261, 340)
# kill, tkill, tgkill, rt_sigqueueinfo and rt_tgsigqueueinfo. The first argument of each is the target.
_SIGNALLING = ((62, 129, 37), (200, 130, 238), (234, 131, 270), (129, 138, 178), (297, 240, 335))
_SOCKETCALL = 102
_SOCKETCALL_SOCKET = 1
# io_uring, the new mount calls and clone3, whose flags a filter cannot read. Programs do without them.
_ABSENT = (*range(425, 434), 435, 442, 443)
_FIRST_UNKNOWN = 457
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)  # AF_VSOCK has no namespaces
_NAMESPACES = 0x7E020000  # every CLONE_NEW flag

_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_IF_ANY_BIT = 0x45
_RETURN = 0x06
_NUMBER = 0
_ARCH = 4
_FIRST_ARGUMENT = 16
_THIRD_ARGUMENT = 32
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_FILTER_MODE = 2
_FAIL_WITH = 0x50000
_VERDICTS = {
    "allow": 0x7FFF0000,
    "refuse": _FAIL_WITH | errno.EPERM,
    "absent": _FAIL_WITH | errno.ENOSYS,
    "skip": _FAIL_WITH | 0,  # The call does nothing, and succeeds.
}


# An instruction is its code, its operand, and the labels to jump to if true and if false. A string is a label.
_Line = str | tuple[int, int, str, str]


def _rules_for(machine: int) -> Iterator[_Line]:
    """These jump to the rules for one call's arguments, which every machine shares."""
    other_machine = f"not {machine}"
    yield (_LOAD, _ARCH, "", "")
    yield (_IF_EQUAL, _ARCHITECTURES[machine], "", other_machine)
    yield (_LOAD, _NUMBER, "", "")
    yield (_IF_AT_LEAST, _FIRST_UNKNOWN, "absent", "")
    for absent in _ABSENT:
        yield (_IF_EQUAL, absent, "absent", "")
    for numbers in _REFUSED.values():
        number = numbers[machine]
        if number is not None:
            yield (_IF_EQUAL, number, "refuse", "")
    if machine == _I386:
        yield (_IF_EQUAL, _SOCKETCALL, "socketcall", "")
    yield (_IF_EQUAL, _PRLIMIT[machine], "prlimit", "")
    yield (_IF_EQUAL, _CLONE[machine], "clone", "")
    yield (_IF_EQUAL, _SOCKET[machine], "socket", "allow")
    yield other_machine


def _assemble(machines: list[int], families: tuple[int, ...]) -> bytes:
    source: list[_Line] = [
        *(line for machine in machines for line in _rules_for(machine)),
        (_RETURN, _VERDICTS["absent"], "", ""),
        # This older way to make a socket keeps the family where a filter cannot read it.
        "socketcall",
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        (_IF_EQUAL, _SOCKETCALL_SOCKET, "absent", "allow"),
        # A process may set only its own limits. The proctor's threads have ids that no filter could list.
        "prlimit",
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        (_IF_EQUAL, 0, "allow", ""),
        (_LOAD, _THIRD_ARGUMENT, "", ""),
        (_IF_EQUAL, 0, "", "refuse"),
        (_LOAD, _THIRD_ARGUMENT + 4, "", ""),
        (_IF_EQUAL, 0, "allow", "refuse"),
        "clone",
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        (_IF_ANY_BIT, _NAMESPACES, "refuse", "allow"),
        "socket",
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        *((_IF_EQUAL, family, "allow", "") for family in families),
    ]
    return _compile(source, ("refuse", "absent", "allow"))


def _compile(source: list[_Line], verdicts: tuple[str, ...]) -> bytes:
    """Code that runs past its end comes to the first of the verdicts."""
    for name in verdicts:
        source = [*source, name, (_RETURN, _VERDICTS[name], "", "")]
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


_NATIVE = _X86_64 if _IS_X86 else _ARM64
_STRICT = _assemble([_NATIVE], _FAMILIES)


def install() -> None:
    """Call this before any other thread starts."""
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _load(_STRICT)


def install_for_root_student() -> None:
    """Like `install`, but setuid programs, 32-bit x86 programs and packet sockets work. It takes `SYS_ADMIN`."""
    machines = [_X86_64, _I386] if _IS_X86 else [_ARM64]
    _load(_assemble(machines, (*_FAMILIES, socket.AF_PACKET)))


def drop_signals_to(pids: Iterable[int]) -> None:
    """Add to the filter what Linux does by itself for a first process."""
    source: list[_Line] = [
        (_LOAD, _NUMBER, "", ""),
        *((_IF_EQUAL, numbers[_NATIVE], "signal", "") for numbers in _SIGNALLING),
        (_RETURN, _VERDICTS["allow"], "", ""),
        "signal",
        (_LOAD, _FIRST_ARGUMENT, "", ""),
        *((_IF_EQUAL, pid, "skip", "") for pid in pids),
    ]
    _load(_compile(source, ("allow", "skip")))


def _load(code: bytes) -> None:
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    if libc.prctl(_PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0):
        if ctypes.get_errno() == errno.EACCES:
            raise PermissionError("The proctor was not started with SYS_ADMIN, and so cannot install its filter.")
        # An emulator of another CPU takes no filter, and then the engine's own has to do.
        with open("/proc/self/status", "rb") as status:
            if b"\nSeccomp:\t2\n" not in status.read():
                raise OSError(ctypes.get_errno(), "This kernel has no seccomp filters")

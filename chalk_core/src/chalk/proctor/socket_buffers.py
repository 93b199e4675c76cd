"""How much memory the sandbox's Unix sockets hold. The kernel caps that of TCP and UDP, and not theirs."""

import contextlib
import socket
import struct
from collections.abc import Iterator

from chalk.proctor.census import read_proc
from chalk.protocol.memory import count_in

_FEW_SOCKETS = 16
# These are from the kernel's `netlink.h`, `sock_diag.h` and `unix_diag.h`.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_REQUEST_A_DUMP = 0x301
_EVERY_STATE = 0xFFFFFFFF
_SHOW_QUEUES_AND_MEMORY = 0x30
_QUEUES = 4
_MEMORY = 5
_MESSAGE = struct.Struct("IHH8x")
_ATTRIBUTE = struct.Struct("HH")
_SOCKET_HEADER_SIZE = 16


def in_socket_buffers() -> int:
    """Bytes. A sender is charged for what waits, but it may have been closed, so the receivers are asked too."""
    if count_in(read_proc("net/sockstat"), "sockets: used") <= _FEW_SOCKETS:
        return 0
    sent = 0
    unread = 0
    with contextlib.suppress(OSError):
        for kind, figures in _attributes_of_sockets():
            if kind == _MEMORY:
                sent += struct.unpack_from("8xI", figures)[0]
            elif kind == _QUEUES:
                unread += struct.unpack_from("I", figures)[0]
    return max(sent, unread)


def _attributes_of_sockets() -> Iterator[tuple[int, bytes]]:
    body = struct.pack("B3xI4xI8x", socket.AF_UNIX, _EVERY_STATE, _SHOW_QUEUES_AND_MEMORY)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_MESSAGE.pack(_MESSAGE.size + len(body), _SOCK_DIAG_BY_FAMILY, _REQUEST_A_DUMP) + body)
        while True:
            for kind, message in _records(kernel.recv(1 << 16), _MESSAGE):
                if kind != _SOCK_DIAG_BY_FAMILY:  # It is the end of the list, or an error.
                    return
                yield from _records(message[_SOCKET_HEADER_SIZE:], _ATTRIBUTE)


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Each starts with its length and its kind, and is padded to four bytes."""
    at = 0
    while at < len(data):
        length, kind = header.unpack_from(data, at)[:2]
        yield kind, data[at + header.size : at + length]
        at += (length + 3) & ~3

"""Taking the pod off the cluster's network, which needs no NetworkPolicy and no help from the network plugin."""

import contextlib
import fcntl
import socket
import struct

_GET_FLAGS = 0x8913  # SIOCGIFFLAGS
_SET_FLAGS = 0x8914
_INTERFACE_REQUEST = struct.Struct("16sH22x")
_UP = 0x1
_LOOPBACK = 0x8
_DELETE_LINK = 17  # RTM_DELLINK
_REQUEST_WITH_ANSWER = 0x5
_LINK_MESSAGE = struct.Struct("IHHII" + "BxHiII")


def disconnect() -> list[str]:
    """Take down every interface but loopback, and with them their routes. It returns those that are still up."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        for _, name in _ways_out(control):
            with contextlib.suppress(OSError):
                fcntl.ioctl(control, _SET_FLAGS, _INTERFACE_REQUEST.pack(name.encode(), _flags(control, name) & ~_UP))
        for index, _ in _ways_out(control):  # gVisor can remove an interface, and cannot take one down.
            with contextlib.suppress(OSError):
                _delete(index)
        return [name for _, name in _ways_out(control)]


def _ways_out(control: socket.socket) -> list[tuple[int, str]]:
    return [(index, name) for index, name in socket.if_nameindex() if _flags(control, name) & (_UP | _LOOPBACK) == _UP]


def _flags(control: socket.socket, name: str) -> int:
    answer = fcntl.ioctl(control, _GET_FLAGS, _INTERFACE_REQUEST.pack(name.encode(), 0))
    return int(_INTERFACE_REQUEST.unpack(answer)[1])


def _delete(index: int) -> None:
    header = (_LINK_MESSAGE.size, _DELETE_LINK, _REQUEST_WITH_ANSWER, 1, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(_LINK_MESSAGE.pack(*header, socket.AF_UNSPEC, 0, index, 0, 0))
        kernel.recv(4096)

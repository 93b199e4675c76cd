"""The sandbox's listening ports, and connections to them from other sandboxes."""

import asyncio
import contextlib
import ipaddress
import struct
from collections.abc import Iterator

from chalk.protocol.channel import Stream, splice
from chalk.protocol.service_requests import Dial, ReadPorts

_LISTENING = "0A"


async def read_ports(request: ReadPorts) -> list[int]:
    wanted = {"0.0.0.0", "::", *request.addresses}
    return sorted({port for address, port in _listeners() if address in wanted})


def _listeners() -> Iterator[tuple[str, int]]:
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(FileNotFoundError), open(table, encoding="ascii") as lines:
            for line in lines:
                _, local, _, state, *_ = line.split()
                if state == _LISTENING:
                    address, _, port = local.partition(":")
                    yield _address_from(address), int(port, 16)


def _address_from(digits: str) -> str:
    """The kernel prints an address as words of 32 bits, each in the machine's own byte order."""
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return str(address.ipv4_mapped)
    return str(address)


async def dial(request: Dial, stream: Stream) -> None:
    for address in request.addresses:
        # Servers trust what comes from 127.0.0.1, as Postgres does with no password, so this comes from elsewhere.
        source = None if ":" in address else (request.source, 0)
        try:
            reader, writer = await asyncio.open_connection(address, request.port, local_addr=source)
        except OSError:
            continue
        await splice(stream, reader, writer)
        return

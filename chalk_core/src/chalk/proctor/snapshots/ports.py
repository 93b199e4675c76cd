"""The ports that `setup()` listens on.

One that was chosen at random is another in each sandbox, while a snapshot's files and attributes name the first. So the
first is relayed to the present one.
"""

import asyncio
import contextlib
import functools
import json
import os
import stat
from pathlib import Path

from chalk.proctor import census
from chalk.proctor.snapshots.descriptors import descriptors
from chalk.proctor.student import seat
from chalk.protocol import layout
from chalk.protocol.channel import MAX_FRAME

_FILE = Path(layout.STATE, "ports")
_LISTENING = b"0A"


def save() -> None:
    """A sandbox that has another's setup keeps that one's list."""
    ports = _listening()
    if ports and not _FILE.exists():
        os.makedirs(layout.STATE, exist_ok=True)
        _FILE.write_text(json.dumps(ports), encoding="utf-8")


async def relay_saved() -> None:
    if not _FILE.exists():
        return
    saved = json.loads(_FILE.read_bytes())
    present = _listening()
    missing = [port for port in saved if port not in present and port not in seat.chalks_ports]
    others = [port for port in present if port not in saved]
    if len(missing) == len(others):
        for old, new in zip(missing, others, strict=True):
            await asyncio.start_server(functools.partial(_relay, new), "127.0.0.1", old)
            seat.chalks_ports.add(old)


def _listening() -> list[int]:
    # The kernel takes milliseconds to list the sockets, and most sandboxes have none to list.
    counts = census.read_proc("net/sockstat") + census.read_proc("net/sockstat6")
    in_use = sum(int(line.split()[2]) for line in counts.splitlines() if line.startswith(b"TCP"))
    if in_use <= len(seat.chalks_ports):
        return []
    port_of_inode = {}
    for line in (census.read_proc("net/tcp") + census.read_proc("net/tcp6")).splitlines():
        fields = line.split()
        if len(fields) > 9 and fields[3] == _LISTENING:
            port_of_inode[int(fields[9])] = int(fields[1].rpartition(b":")[2], 16)
    inodes = (each.info.st_ino for each in descriptors() if stat.S_ISSOCK(each.info.st_mode))
    ports = dict.fromkeys(port_of_inode[inode] for inode in inodes if inode in port_of_inode)
    return [port for port in ports if port not in seat.chalks_ports]


async def _relay(port: int, client_reader: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    with contextlib.closing(client), contextlib.suppress(OSError):
        server_reader, server = await asyncio.open_connection("localhost", port)
        with contextlib.closing(server):
            await asyncio.gather(_copy(client_reader, server), _copy(server_reader, client))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(MAX_FRAME):
        writer.write(chunk)
        await writer.drain()
    writer.write_eof()

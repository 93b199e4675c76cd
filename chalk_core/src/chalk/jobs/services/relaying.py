"""Carrying TCP connections from one sandbox's loopback to another's, through their channels."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Sequence

from chalk.engine.sandbox import Sandbox
from chalk.protocol.channel import splice
from chalk.protocol.errors import Fault
from chalk.protocol.service_requests import Dial, ReadPorts

ANSWER_S = 60
_MOST_CONNECTIONS = 112  # With a full window for each, a channel still holds less than its cap.
_MOST_PORTS = 128


class Server:
    """The ports of one service, or those of the student's sandbox."""

    def __init__(self, sandbox: Sandbox, addresses: Sequence[str]) -> None:
        """What listens on any of `addresses` in `sandbox` can be reached."""
        self.sandbox = sandbox
        self.connections = 0
        """How many there have been."""
        self._addresses = addresses
        self._open = 0
        self._offered: set[tuple[Sandbox, int]] = set()

    async def read_ports(self) -> list[int]:
        ports = await self.sandbox.ask(ReadPorts(self._addresses), ANSWER_S, "list its ports")
        return [port for port in ports[:_MOST_PORTS] if 0 < port < 1 << 16]

    async def offer(self, port: int, client: Sandbox, address: str, source: str) -> None:
        """Let `client` reach the port at `address`, and seem to come from `source`. It is tried only once."""
        offered = [each for sandbox, each in self._offered if sandbox is client]
        if port not in offered and len(offered) < _MOST_PORTS:
            self._offered.add((client, port))
            dial = Dial(self._addresses, port, source)
            await client.listen(functools.partial(self._relay, dial), port=port, address=address)

    async def _relay(self, dial: Dial, connection: socket.socket) -> None:
        self.connections += 1
        self._open += 1
        try:
            with connection, contextlib.suppress(Fault):
                if self._open <= _MOST_CONNECTIONS:
                    with await self.sandbox.open(dial) as stream:
                        await splice(stream, *await asyncio.open_connection(sock=connection.dup()))
        finally:
            self._open -= 1

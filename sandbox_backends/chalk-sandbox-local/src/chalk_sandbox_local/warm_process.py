"""The command's end of the warm process: keeping it ready, and asking it for forks."""

import asyncio
import contextlib
import json
import select
import socket
from collections.abc import Collection

from chalk.sdk import SandboxLost, Unavailable, builtin_tools
from chalk_sandbox_local import ids
from chalk_sandbox_local.launching import StartedProcess, launch
from chalk_sandbox_local.warm.messages import FORK, PRELOAD, READY


class WarmProcess:
    """It starts when first needed, and again if it has died."""

    def __init__(self, cgroups: dict[str, str]) -> None:
        self._cgroups = cgroups
        self._started: StartedProcess | None = None
        self._wanted: set[str] = set()
        self._preloaded: set[str] | None = None
        self._talking = asyncio.Lock()

    async def prepare(self, *, preload: bool) -> None:
        async with self._talking:
            if self._started and self._has_died():
                await self.close()
            if self._started is None:
                await self._start(builtin_tools() if preload else {})
            if preload and self._preloaded != self._wanted:
                modules = set(self._wanted)
                with contextlib.suppress(ConnectionError):
                    self._control.send(PRELOAD + json.dumps([builtin_tools(), list(modules)]).encode())
                if not await self._becomes_ready():
                    raise SandboxLost(f"The warm process ended during an import ({await self._last_error()}).")
                self._preloaded = modules

    def note_imports(self, modules: Collection[str]) -> None:
        """Have these imported before the next fork."""
        self._wanted.update(modules)

    async def fork(self, cgroup: str, channel: socket.socket, status: socket.socket) -> None:
        async with self._talking:
            while True:
                try:
                    socket.send_fds(self._control, [FORK + cgroup.encode()], [channel.fileno(), status.fileno()])
                    return
                except BlockingIOError:
                    await asyncio.sleep(0.002)
                except OSError as error:
                    raise SandboxLost(f"The warm process is gone: {error}") from None

    def _has_died(self) -> bool:
        """Its parent outlives it for a moment, but its end of the socket does not."""
        hang_ups = select.poll()
        hang_ups.register(self._control, select.POLLRDHUP)
        return bool(hang_ups.poll(0))

    async def _start(self, tools: dict[str, str]) -> None:
        self._started = await asyncio.to_thread(launch, self._cgroups, tools)
        self._control = self._started.control
        self._preloaded = set() if self._started.has_tools else None
        try:
            if not await self._becomes_ready():
                raise Unavailable(f"It could not start ({await self._last_error()}). {ids.namespace_remedy()}")
        except BaseException:
            await self.close()
            raise

    async def _becomes_ready(self) -> bool:
        try:
            return await asyncio.get_running_loop().sock_recv(self._control, 16) == READY
        except ConnectionError:
            return False

    async def _last_error(self) -> str:
        assert self._started and self._started.process.stderr
        printed = await asyncio.to_thread(self._started.process.stderr.read)
        lines = printed.decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "no reason given"

    async def close(self) -> None:
        started = self._started
        self._started = None
        if started:
            await asyncio.to_thread(started.close)

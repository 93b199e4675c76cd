"""The command's end of the warm process: keeping it ready, and asking it for forks."""

import asyncio
import contextlib
import json
import select
import socket
from collections.abc import Collection

from chalk.sdk import SandboxLost, Unavailable, builtin_tools
from chalk_sandbox_local import ids
from chalk_sandbox_local.launching import Launch, launch
from chalk_sandbox_local.warm.order import FORK, PRELOAD, READY


class WarmProcess:
    """It starts when first needed, and again if it has died."""

    def __init__(self, cgroups: dict[str, str]) -> None:
        self._cgroups = cgroups
        self._launch: Launch | None = None
        self._wanted: set[str] = set()
        self._preloaded: set[str] | None = None
        self._talking = asyncio.Lock()

    async def prepare(self, *, preload: bool) -> None:
        async with self._talking:
            if self._launch and self._has_died():
                await self.close()
            if self._launch is None:
                await self._start(builtin_tools() if preload else {})
            if preload and self._preloaded != self._wanted:
                modules = set(self._wanted)
                with contextlib.suppress(ConnectionError):
                    self._control.send(PRELOAD + json.dumps([builtin_tools(), list(modules)]).encode())
                if not await self._becomes_ready():
                    raise SandboxLost(f"The warm process ended during an import ({await self._last_words()}).")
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
        self._launch = await asyncio.to_thread(launch, self._cgroups, tools)
        self._control = self._launch.control
        self._preloaded = set() if self._launch.has_tools else None
        try:
            if not await self._becomes_ready():
                raise Unavailable(f"It could not start ({await self._last_words()}). {ids.namespace_remedy()}")
        except BaseException:
            await self.close()
            raise

    async def _becomes_ready(self) -> bool:
        try:
            return await asyncio.get_running_loop().sock_recv(self._control, 16) == READY
        except ConnectionError:
            return False

    async def _last_words(self) -> str:
        assert self._launch and self._launch.process.stderr
        printed = await asyncio.to_thread(self._launch.process.stderr.read)
        lines = printed.decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "no reason given"

    async def close(self) -> None:
        if warm := self._launch:
            self._launch = None
            await asyncio.to_thread(warm.close)

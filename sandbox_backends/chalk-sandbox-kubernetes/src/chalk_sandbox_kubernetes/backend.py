"""The backend. Every command that looks through the backends imports this, so the work is in `launcher.py`."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from chalk.sdk import Backend, Box, SandboxSpec, Settings, Unavailable

if TYPE_CHECKING:
    from chalk_sandbox_kubernetes.launcher import Launcher


class Kubernetes(Backend):
    host_mounts = False
    gpus = True
    uses_this_machine = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._launcher: Launcher | None = None
        self._connecting = asyncio.Lock()

    async def _connect(self) -> "Launcher":
        # The current context may be anyone's production cluster.
        if self.settings.backend != "kubernetes":
            raise Unavailable("It is used only when it is named: pass --backend kubernetes, or set CHALK_BACKEND.")
        async with self._connecting:
            if self._launcher is None:
                await asyncio.to_thread(importlib.import_module, "chalk_sandbox_kubernetes.launcher")
                from chalk_sandbox_kubernetes.launcher import Launcher

                self._launcher = await Launcher.connect(self.settings)
                self.platform = self._launcher.platform
        return self._launcher

    async def check(self, spec: SandboxSpec) -> None:
        await (await self._connect()).check(spec)

    async def prepare(self, spec: SandboxSpec) -> None:
        await (await self._connect()).prepare(spec)

    async def start(self, spec: SandboxSpec) -> Box:
        return await (await self._connect()).start(spec)

    async def probe(self) -> list[str]:
        return await (await self._connect()).probe()

    async def cleanup(self, *, live: bool) -> list[str]:
        return await (await self._connect()).cleanup(live=live)

    def image_of(self, spec: SandboxSpec) -> object:
        assert self._launcher
        return self._launcher.image_of(spec)

    async def close(self) -> None:
        launcher = self._launcher
        self._launcher = None
        if launcher:
            await launcher.close()

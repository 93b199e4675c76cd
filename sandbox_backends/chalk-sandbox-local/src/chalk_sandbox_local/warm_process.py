"""The command's end of the warm process: starting it, and asking it for forks."""

import asyncio
import contextlib
import json
import os
import select
import socket
import stat
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from chalk.proctor import is_host_root
from chalk.sdk import Mount, SandboxLost, Unavailable, builtin_tools, runtime
from chalk_sandbox_local import ids
from chalk_sandbox_local.warm.order import FORK, MAP_ME, PRELOAD, READY, Template


class WarmProcess:
    """It starts when first needed, and again if it has died."""

    def __init__(self, cgroups: dict[str, str]) -> None:
        self._cgroups = cgroups
        self._process: subprocess.Popen[bytes] | None = None
        self._wanted: set[str] = set()
        self._preloaded: set[str] | None = None
        self._talking = asyncio.Lock()

    async def prepare(self, *, preload: bool) -> None:
        async with self._talking:
            if self._process and self._has_died():
                await self.close()
            if self._process is None:
                await self._launch()
            if preload and self._preloaded != self._wanted:
                modules = set(self._wanted)
                self._control.send(PRELOAD + json.dumps([builtin_tools(), list(modules)]).encode())
                await self._expect(READY)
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

    async def _launch(self) -> None:
        lent = await asyncio.to_thread(runtime.lend, root_venv=True)
        for mount in lent if ids.base() else ():
            if not mount.source.stat().st_mode & stat.S_IROTH:
                raise Unavailable(f"A sandbox's users are not this machine's root. Run: chmod -R o+rX {mount.source}")
        template = Template(
            own_namespace=not is_host_root(),
            base=ids.base(),
            runtime=pairs(lent),
            command=[*runtime.LENT_PYTHON, *runtime.python_arguments("chalk_sandbox_local.warm.server:serve")],
            cgroups=self._cgroups,
        )
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        runtime.keep_from_forks(self._control.fileno(), theirs.fileno())
        code = "import sys; sys.path.append(sys.argv[1]); from chalk_sandbox_local.warm.launch import launch; launch()"
        command = [sys.executable, "-I", "-S", "-c", code, str(Path(__file__).parents[1])]
        with theirs:
            # Its own session keeps Ctrl-C from it, so that it can always tidy up after the command.
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={},
                cwd="/",
                start_new_session=True,
            )
        self._preloaded = None
        self._control.send(json.dumps(template._asdict()).encode())
        self._control.setblocking(False)
        try:
            if template.own_namespace:
                await self._expect(MAP_ME)
                await asyncio.to_thread(ids.map_ranges, self._process.pid)
                self._control.send(READY)
            await self._expect(READY)
        except BaseException:
            await self.close()
            raise

    async def _expect(self, word: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            if await asyncio.get_running_loop().sock_recv(self._control, 16) == word:
                return
        assert self._process and self._process.stderr
        said = (await asyncio.to_thread(self._process.stderr.read)).decode(errors="replace").strip().splitlines()
        raise Unavailable(f"It could not start ({said[-1] if said else 'no reason given'}). {ids.namespace_remedy()}")

    async def close(self) -> None:
        if warm := self._process:
            self._process = None
            self._control.close()
            await asyncio.to_thread(warm.communicate)


def pairs(mounts: tuple[Mount, ...]) -> list[tuple[str, str]]:
    return [(os.path.realpath(mount.source), mount.target) for mount in mounts]

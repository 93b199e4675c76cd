"""A running sandbox, as the host uses it. `chalk.proctor.services` is the other end."""

import asyncio
import contextlib
import itertools
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from pathlib import Path
from typing import TypedDict, Unpack

from chalk.engine.contracts.backend import Backend, Box, Ending, SandboxSpec
from chalk.protocol.channel import HEARTBEAT_S, MAX_FRAME, STREAMED, Channel, Kind, Stream, splice
from chalk.protocol.command import MAX_OUTPUT, STATUS, STDERR, STDOUT, Capture, Command, Completed, argv_of
from chalk.protocol.errors import Fault, SandboxLost
from chalk.protocol.trees import send_tree

_START_S = 120
_END_TURN_S = 60


class _How(TypedDict, total=False):
    input: bytes
    env: Mapping[str, str] | None
    cwd: str | None
    root: bool
    """Run as the proctor's user."""
    merge: bool
    """Send its errors to its output, in order."""


class Process:
    """A command that is running in the sandbox."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.returncode: int | None = None

    async def output(self) -> AsyncIterator[tuple[int, bytes]]:
        """Chunks of descriptors 1 and 2 as they come. When this ends, `returncode` is set."""
        async for message in self._stream:
            if message[0] == STATUS:
                self.returncode = message[1]
                return
            yield STDOUT if message[0] == STDOUT else STDERR, message[1:]
        raise Fault("The sandbox gave no status for a command.")

    async def wait(self, capture: Capture) -> int:
        """Its status, with its output put in `capture`."""
        async for fd, chunk in self.output():
            await capture.add(fd, chunk)
        assert self.returncode is not None
        return self.returncode


class Sandbox:
    """Whatever comes out of it is untrusted. Every method raises `SandboxLost` once the sandbox is gone."""

    def __init__(self, spec: SandboxSpec, box: Box, *, host_mounts: bool) -> None:
        self.spec = spec
        self.host_mounts = host_mounts
        self.channel = Channel(box.reader, box.writer, host=True)
        self.serving = asyncio.create_task(self.channel.serve())
        self._listeners = itertools.count()
        self._box = box
        self._turn_is_over = False
        self._removal: asyncio.Task[Ending] | None = None
        self._beat()

    @classmethod
    @contextlib.asynccontextmanager
    async def start(cls, backend: Backend, spec: SandboxSpec) -> AsyncIterator["Sandbox"]:
        box = await backend.start(spec)
        sandbox = cls(spec, box, host_mounts=backend.host_mounts)
        try:
            seat = {"identity": spec.identity, "workdir": spec.workdir, "home": spec.home}
            await sandbox.call("start", _START_S, **seat, rlimits=dict(box.student_rlimits))
            for mount in () if backend.host_mounts else spec.mounts:
                await sandbox.upload(mount.source, mount.target, root=True)
            yield sandbox
        except SandboxLost as lost:
            if detail := (await sandbox.remove()).detail.strip():
                raise SandboxLost(f"{lost} {detail[-2000:]}") from None
            raise
        finally:
            await sandbox.remove()

    async def remove(self) -> Ending:
        """End the sandbox. Cancelling this does not stop the removal."""
        if self._removal is None:
            self._heartbeat.cancel()
            self.channel.close("The sandbox was removed.")
            self.serving.cancel()  # the reader is the backend's again
            self._removal = asyncio.create_task(self._box.remove())
        return await asyncio.shield(self._removal)

    def _beat(self) -> None:
        self.channel.write(Kind.PING)
        self._heartbeat = asyncio.get_running_loop().call_later(HEARTBEAT_S, self._beat)

    async def call(self, service: str, timeout_s: float, /, **arguments: object) -> object:
        """Ask the proctor for one of its services."""
        try:
            async with asyncio.timeout(timeout_s):
                return await self.channel.call(service, **arguments)
        except TimeoutError:
            raise Unresponsive(f"The sandbox did not finish `{service}` within {timeout_s:g} s.") from None

    @contextlib.asynccontextmanager
    async def spawn(self, command: Command, **how: Unpack[_How]) -> AsyncIterator[Process]:
        """Start a command as the student. Leaving the block before it ends kills its process group."""

        async def feed() -> None:
            with contextlib.suppress(Fault):  # the command need not read it all
                await _send_bytes(stream, input)

        input, env = how.pop("input", b""), dict(how.pop("env", None) or {})
        with await self.channel.open("run", argv=argv_of(command), env=env, **how) as stream:
            feeding = asyncio.create_task(feed())
            try:
                yield Process(stream)
            finally:
                feeding.cancel()

    async def run(
        self, command: Command, *, timeout_s: float | None = None, max_output: int = MAX_OUTPUT, **how: Unpack[_How]
    ) -> Completed:
        """Like `spawn`, to the command's end."""
        capture = Capture(max_output)
        async with self.spawn(command, **how) as process:
            return await capture.until(process.wait(capture), timeout_s)

    async def upload(
        self,
        source: Path,
        target: str,
        *,
        root: bool = False,
        private: bool = False,
        replace: bool = False,
        skip: Collection[str] = (),
    ) -> None:
        """Copy a file or folder in, as the student's or with `root` as the proctor's.

        `private` closes a folder to other users. `replace` first removes what is at `target`. Entries with a
        name in `skip` stay out.
        """
        with await self.channel.open("put", target=target, root=root, private=private, replace=replace) as stream:
            await send_tree(stream, str(source), skip)
            stream.end()
            await stream.receive_json()

    async def write(self, path: str, data: bytes, *, mode: int = 0o644, root: bool = False) -> None:
        """Make a file, and the folders above it."""
        with await self.channel.open("put", target=path, root=root, private=False, replace=True) as stream:
            await stream.send_json({"name": "", "mode": mode})
            await _send_bytes(stream, data)
            await stream.receive_json()

    async def read_chunks(self, path: str, *, max_bytes: int) -> AsyncIterator[bytes]:
        """A regular file that the student can read. A missing or larger one raises `Fault`."""
        size = 0
        with await self.channel.open("get", path=path) as stream:
            async for chunk in stream:
                if (size := size + len(chunk)) > max_bytes:
                    raise Fault(f"{path} in the sandbox is larger than {max_bytes} bytes.")
                yield chunk

    async def read(self, path: str, *, max_bytes: int = MAX_OUTPUT) -> bytes:
        return b"".join([chunk async for chunk in self.read_chunks(path, max_bytes=max_bytes)])

    async def set_env(self, student: Mapping[str, str] = {}, root: Mapping[str, str] = {}) -> None:
        """Add variables for the student's later processes, or for tools and judges alone."""
        await self.call("set_env", _START_S, student=dict(student), root=dict(root))

    async def end_turn(self, *, keep_alive: bool = False) -> None:
        """Stop the tools, and unless `keep_alive`, return only once every process of the student is dead."""
        self._turn_is_over = True
        await self.call("end_turn", _END_TURN_S, keep_alive=keep_alive)

    async def begin_turn(self) -> None:
        """Let the tools work again after `end_turn`."""
        if self._turn_is_over:
            self._turn_is_over = False
            await self.call("begin_turn", _END_TURN_S)

    async def listen(self, accept: Callable[[socket.socket], Awaitable[object]], *, port: int = 0) -> int:
        """Open a port on the sandbox's loopback, which anything in there can reach, and return it. 0 is any free one.

        Each connection is handed to `accept` as a socket, which it must close.
        """

        async def forward(stream: Stream) -> object:
            ours, theirs = socket.socketpair()
            splicing = splice(stream, *await asyncio.open_connection(sock=ours))
            await asyncio.gather(accept(theirs), splicing)
            return STREAMED

        service = f"port-{next(self._listeners)}"
        self.channel.handlers[service] = forward
        return int(str(await self.call("listen", _START_S, service=service, port=port)))


class Unresponsive(Fault):
    """The proctor took too long."""


async def _send_bytes(stream: Stream, data: bytes) -> None:
    for start in range(0, len(data), MAX_FRAME):
        await stream.send(data[start : start + MAX_FRAME])
    stream.end()

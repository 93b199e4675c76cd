"""What the host can ask of the proctor. `chalk.engine.sandbox` is the other end."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chalk.author import imports
from chalk.proctor import provision
from chalk.proctor.calls import Calls
from chalk.proctor.grading import Grader
from chalk.proctor.killing import kill_student
from chalk.proctor.log import Log
from chalk.proctor.paths import open_as_student
from chalk.proctor.processes import run_process
from chalk.proctor.student import as_student, seat, student_env
from chalk.protocol.channel import MAX_CONNECTIONS, MAX_FRAME, STREAMED, Channel, Stream, splice
from chalk.protocol.command import STATUS
from chalk.protocol.layout import Identity
from chalk.protocol.trees import receive_tree

if TYPE_CHECKING:
    from chalk.proctor.mcp import ToolServer

_CALL_GRACE_S = 5


def register(channel: Channel, log: Log) -> None:
    services, grader = _Services(channel, log), Grader(channel)
    channel.handlers |= {name: getattr(services, name) for name in vars(_Services) if name[0] != "_"}
    channel.handlers |= {"load_task": grader.load, "judge": grader.judge}


class _Services:
    def __init__(self, channel: Channel, log: Log) -> None:
        self._channel, self._log = channel, log
        self._tools: ToolServer | None = None
        self._calls = Calls()
        self._connections = 0

    async def start(self, _: Stream, identity: str, workdir: str, home: str, rlimits: dict[str, int]) -> None:
        provision.prepare(Identity(identity), workdir, home, rlimits)
        # fastmcp would read a `.env` in the student's folder, and look for updates.
        seat.add_root_env({"FASTMCP_ENV_FILE": os.devnull, "FASTMCP_CHECK_FOR_UPDATES": "off"})
        imports.alias_tool_module()

    async def set_env(self, _: Stream, student: dict[str, str], root: dict[str, str]) -> None:
        seat.env |= student
        seat.add_root_env(root)

    async def printed(self, _: Stream) -> str:
        return self._log.take()

    async def run(self, stream: Stream, argv: list[str], env: Mapping[str, str], **how: Any) -> object:
        async def emit(tag: int, chunk: bytes) -> None:
            await stream.send(bytes([tag]) + chunk)

        env = {**(os.environ if how.get("root") else student_env()), **env}
        running = asyncio.create_task(run_process(argv, env, stream, emit, **how))
        abandoned = asyncio.create_task(stream.closed.wait())
        await asyncio.wait([running, abandoned], return_when=asyncio.FIRST_COMPLETED)
        abandoned.cancel()
        if not running.cancel():
            await emit(STATUS, bytes([running.result()]))
        return STREAMED

    async def end_turn(self, _: Stream, keep_alive: bool) -> None:
        """Stop the student from acting, by itself or through a tool call that is still under way."""
        seat.turn_is_over = True
        self._calls.cancel()
        deadline = time.monotonic() + _CALL_GRACE_S
        while True:
            busy = self._calls.busy and time.monotonic() < deadline
            if not keep_alive:
                await kill_student()
            if not busy:
                return
            await asyncio.sleep(0.01)

    async def begin_turn(self, _: Stream) -> None:
        seat.turn_is_over = False

    async def put(self, stream: Stream, target: str, root: bool, private: bool, replace: bool) -> None:
        target = os.path.join(seat.workdir, target)
        owner = contextlib.nullcontext if root else as_student
        with owner():
            if replace and os.path.isdir(target) and not os.path.islink(target):
                shutil.rmtree(target)
            elif replace and os.path.lexists(target):
                os.unlink(target)
            if private:
                os.makedirs(target, exist_ok=True)
                os.chmod(target, 0o700)
        await receive_tree(stream, target, owner)

    async def get(self, stream: Stream, path: str) -> object:
        with open(open_as_student(path), "rb", buffering=0) as file:
            while chunk := file.read(MAX_FRAME):
                await stream.send(chunk)
        return STREAMED

    async def listen(self, _: Stream, service: str, port: int) -> int:
        """Open a loopback port whose connections become streams to the host's `service`."""

        async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections += 1
            try:
                if self._connections <= MAX_CONNECTIONS:
                    await splice(await self._channel.open(service), reader, writer)
            finally:
                self._connections -= 1
                writer.close()

        server = await asyncio.start_server(forward, "127.0.0.1", port)
        return int(server.sockets[0].getsockname()[1])

    def _serve_tools(self, tools: dict[str, str]) -> "ToolServer":
        if self._tools is None:
            imports.extend_root_venv()
            with imports.without_collection():
                from chalk.proctor.mcp import ToolServer

            self._tools = ToolServer(tools, self._calls)
        return self._tools

    async def mcp(self, stream: Stream, tools: dict[str, str]) -> object:
        await self._serve_tools(tools).serve(stream)
        return STREAMED

    async def mcp_http(self, _: Stream, tools: dict[str, str], names: list[str]) -> str:
        return await self._serve_tools(tools).serve_http(names)

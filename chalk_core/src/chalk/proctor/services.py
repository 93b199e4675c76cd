"""Answers the host's requests. `chalk.engine.sandbox` is the other end."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Coroutine, Mapping
from typing import Any

from chalk.author import imports
from chalk.proctor import mcp, memory_watch, provision, venv
from chalk.proctor.calls import Calls
from chalk.proctor.dispatcher import Dispatcher
from chalk.proctor.grading import Grader
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.gvisor.setuid import refuse_setuid_programs
from chalk.proctor.host import host
from chalk.proctor.killing import kill_student
from chalk.proctor.log import Log
from chalk.proctor.paths import open_as_student
from chalk.proctor.processes import run_process
from chalk.proctor.shells import shells
from chalk.proctor.snapshots.service import Snapshots
from chalk.proctor.student import as_student, seat, student_env
from chalk.proctor.terminal import run_on_terminal
from chalk.proctor.vitals import Monitor
from chalk.protocol import requests
from chalk.protocol.channel import MAX_CONNECTIONS, MAX_FRAME, Stream, splice
from chalk.protocol.clock import Clock, Load
from chalk.protocol.command import STATUS
from chalk.protocol.garbage import without_collection
from chalk.protocol.link import Link
from chalk.protocol.trees import receive_tree

_CALL_GRACE_S = 5


class Services:
    def __init__(self, link: Link, log: Log) -> None:
        self._link = link
        self._monitor = Monitor(log)
        self._calls = Calls()
        self._snapshots = Snapshots()
        self._dispatcher: Dispatcher | None = None
        self._starting_tools = asyncio.Lock()
        self._connections = 0

    def register(self) -> None:
        link = self._link
        host.connect(link)
        grader = Grader(link, Clock(self._read_load), self._monitor, self._snapshots)
        link.answer(requests.Start, _start)
        link.answer(requests.SetEnv, _set_env)
        link.answer(requests.ReadLoad, self._read_load)
        link.answer(requests.ReadVitals, self._read_vitals)
        link.converse(requests.RunCommand, _run_command)
        link.converse(requests.OpenTerminal, _open_terminal)
        link.converse(requests.PutFiles, _put_files)
        link.converse(requests.GetFile, _get_file)
        link.answer(requests.Listen, self._listen)
        link.answer(requests.HostServices, self._host_services)
        link.converse(requests.ServeTools, self._serve_tools)
        link.answer(requests.ServeToolsInside, self._serve_tools_inside)
        link.answer(requests.BeginTurn, _begin_turn)
        link.answer(requests.EndTurn, self._end_turn)
        link.answer(requests.BeginBuild, _begin_build)
        link.answer(requests.BeginTask, self._begin_task)
        link.answer(requests.SetUpTask, grader.set_up)
        link.answer(requests.ReadSteps, grader.read_steps)
        link.answer(requests.CheckTasks, grader.check)
        link.answer(requests.BeginEpisode, grader.begin_episode)
        link.answer(requests.Judge, grader.judge)
        link.answer(requests.MarkBase, self._snapshots.mark_base)
        link.converse(requests.TakeSnapshot, self._snapshots.take)
        link.converse(requests.RestoreFiles, self._snapshots.restore)

    async def _begin_task(self, request: requests.BeginTask) -> None:
        if request.is_built:
            venv.use_built_packages(has_venv=request.has_venv)
        if request.has_venv:
            venv.make_students_venv(is_built=request.is_built)
        await self._snapshots.mark_base()

    async def _read_load(self, _: requests.ReadLoad | None = None) -> Load:
        return self._monitor.read_load()

    async def _read_vitals(self, _: requests.ReadVitals) -> requests.Vitals:
        return self._monitor.read()

    async def _end_turn(self, request: requests.EndTurn) -> None:
        """Stop the student from acting, by itself or through a tool call that is still under way."""
        seat.turn_is_over = True
        self._calls.cancel()
        shells.drop_saved_state()
        deadline = time.monotonic() + _CALL_GRACE_S
        while True:
            is_busy = self._calls.busy and time.monotonic() < deadline
            if not request.keep_alive:
                await kill_student()
            if not is_busy:
                return
            await asyncio.sleep(0.01)

    async def _listen(self, request: requests.Listen) -> int:
        async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections += 1
            try:
                if self._connections <= MAX_CONNECTIONS:
                    await splice(await self._link.open(requests.Connect(request.listener)), reader, writer)
            finally:
                self._connections -= 1
                writer.close()

        server = await asyncio.start_server(forward, request.address, request.port)
        port: int = server.sockets[0].getsockname()[1]
        seat.chalks_ports.add(port)
        return port

    async def _host_services(self, _: requests.HostServices) -> None:
        from chalk.proctor.daemons import Daemons

        Daemons().register(self._link)

    async def _dispatcher_for(self, tools: Mapping[str, str]) -> Dispatcher:
        async with self._starting_tools:
            if self._dispatcher is None:
                imports.extend_root_venv()
                with without_collection():
                    from chalk.proctor.toolbox import Toolbox

                    toolbox = await Toolbox.open(tools, self._calls, self._describe_tools)
                self._dispatcher = Dispatcher(toolbox, self._link)
            return self._dispatcher

    async def _describe_tools(self, outlines: list[str]) -> list[dict[str, Any]]:
        return await self._link.ask(requests.DescribeTools(outlines))

    async def _serve_tools(self, request: requests.ServeTools, stream: Stream) -> None:
        await mcp.serve(await self._dispatcher_for(request.tools), stream)

    async def _serve_tools_inside(self, request: requests.ServeToolsInside) -> str:
        dispatcher = await self._dispatcher_for(request.tools)
        with without_collection():
            from chalk.proctor.mcp_http import serve_http

        return await serve_http(dispatcher, request.names)


async def _start(request: requests.Start) -> None:
    provision.prepare(request)
    # fastmcp would read a `.env` in the student's folder, and look for updates.
    seat.add_root_env({"FASTMCP_ENV_FILE": os.devnull, "FASTMCP_CHECK_FOR_UPDATES": "off"})
    imports.defer_fastmcp()
    if request.watch_memory or IS_GVISOR:  # A cgroup around gVisor can kill only the whole sandbox.
        memory_watch.watch.start()


async def _begin_build(request: requests.BeginBuild) -> None:
    provision.hand_over(seat.workdir)
    venv.prepare_to_build(has_venv=request.has_venv)


async def _set_env(request: requests.SetEnv) -> None:
    seat.env.update(request.student)
    seat.add_root_env(request.root)
    if IS_GVISOR and "CHALK_DEMOTE_ID" in request.root:
        refuse_setuid_programs()


async def _begin_turn(_: requests.BeginTurn) -> None:
    seat.turn_is_over = False


async def _run_command(request: requests.RunCommand, stream: Stream) -> None:
    async def emit(tag: int, chunk: bytes) -> None:
        await stream.send(bytes([tag]) + chunk)

    env = _env_of(request)
    process = run_process(request.argv, env, stream, emit, cwd=request.cwd, root=request.root, merge=request.merge)
    await _send_status(process, stream)


async def _open_terminal(request: requests.OpenTerminal, stream: Stream) -> None:
    await _send_status(run_on_terminal(request, _env_of(request), stream), stream)


def _env_of(request: requests.RunCommand | requests.OpenTerminal) -> dict[str, str]:
    return {**(os.environ if request.root else student_env()), **request.env}


async def _send_status(process: Coroutine[None, None, int], stream: Stream) -> None:
    """The process is cancelled if the host closes the stream first."""
    running = asyncio.create_task(process)
    abandoned = asyncio.create_task(stream.closed.wait())
    await asyncio.wait([running, abandoned], return_when=asyncio.FIRST_COMPLETED)
    abandoned.cancel()
    if not running.cancel():
        await stream.send(bytes([STATUS, running.result()]))


async def _put_files(request: requests.PutFiles, stream: Stream) -> None:
    target = os.path.join(seat.workdir, request.target)
    owner = contextlib.nullcontext if request.root else as_student
    with owner():
        if request.replace and os.path.isdir(target) and not os.path.islink(target):
            shutil.rmtree(target)
        elif request.replace and os.path.lexists(target):
            os.unlink(target)
        if request.private:
            os.makedirs(target, exist_ok=True)
            os.chmod(target, 0o700)
    await receive_tree(stream, target, owner)
    await stream.send_json(None)


async def _get_file(request: requests.GetFile, stream: Stream) -> None:
    with open(open_as_student(request.path), "rb", buffering=0) as file:
        while chunk := file.read(MAX_FRAME):
            await stream.send(chunk)

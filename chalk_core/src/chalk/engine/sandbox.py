"""A running sandbox, as the host uses it. `chalk.proctor.services` is the other end."""

import asyncio
import contextlib
import functools
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from chalk.engine import events
from chalk.engine.contracts.backend import Backend, Box, Ending, SandboxSpec
from chalk.engine.failures import JudgeFailed, Unresponsive
from chalk.engine.process import How, Process
from chalk.protocol import requests
from chalk.protocol.channel import MAX_FRAME, Channel, Stream, splice
from chalk.protocol.clock import Clock, Load
from chalk.protocol.command import MAX_OUTPUT, Capture, Command, Completed, argv_of
from chalk.protocol.decoding import decode
from chalk.protocol.errors import Fault, SandboxLost
from chalk.protocol.layout import LOOPBACK
from chalk.protocol.link import Link
from chalk.protocol.mcp import ToolClient, ToolOutput
from chalk.protocol.requests import Answer, Grade, JudgeFailure, Judgement, NextTurn, Request, StepPlan, Vitals
from chalk.protocol.trees import send_tree
from chalk.runtime import keep_from_forks, schemas

if TYPE_CHECKING:
    from chalk.engine.contracts.agent import Reply
    from chalk.engine.run import Run

Asked = TypeVar("Asked", bound=Request[Any])
_START_S = 120
_TOOLS_START_S = 300
_END_TURN_S = 60
_LAST_VITALS_S = 10
_THROTTLING_SAMPLE_S = 2
_THROTTLED_SHARE = 0.6  # One busy thread of the proctor's takes only half of the default two CPUs.
_JUDGE_GRACE_S = 10
_JUDGE_GRACE_SHARE = 0.2  # The proctor keeps the judge's time too, and its count must run out first.


@dataclass(frozen=True)
class InsideCall:
    """A tool call from a program in the sandbox. It is refused unless `let_run` is called."""

    tool: str
    arguments: Mapping[str, object]
    let_run: Callable[[], Awaitable[ToolOutput]]


class Sandbox:
    """Whatever comes out of it is untrusted. Every method raises `SandboxLost` once the sandbox is gone."""

    def __init__(self, spec: SandboxSpec, box: Box, *, host_mounts: bool) -> None:
        self.spec = spec
        self.workdir = spec.workdir
        """Its real path, once a task is set up. The spec may leave the choice to the image."""
        self.host_mounts = host_mounts
        self.image_id = box.image_id
        self.oci_runtime = box.oci_runtime
        self.clock = Clock(self._read_load)
        self.vitals: Vitals | None = None
        """The latest that it has reported."""
        self.plugin_error: Exception | None = None
        """What a plugin's service last raised while a judge ran."""
        self._box = box
        self._link = Link(Channel(box.reader, box.writer, host=True))
        self._link.converse(requests.Connect, self._connect)
        self._link.answer(requests.AskPlugin, self._ask_plugin)
        self._link.answer(requests.ReadCpuSeconds, lambda _: box.cpu_seconds())
        self._listeners: list[Callable[[socket.socket], Awaitable[object]]] = []
        self._plugin_services: dict[str, Callable[..., Awaitable[object]]] = {}
        self._run: Run | None = None
        self._turn_is_over = False
        self._removal: asyncio.Task[Ending] | None = None
        self.serving = asyncio.create_task(self._link.channel.serve())
        """It ends when the sandbox does."""
        connection = box.writer.get_extra_info("socket") or box.writer.get_extra_info("pipe")
        with contextlib.suppress(AttributeError, OSError, ValueError):  # It has no descriptor, or is closed already.
            keep_from_forks(connection.fileno())

    @classmethod
    @contextlib.asynccontextmanager
    async def start(cls, backend: Backend, spec: SandboxSpec) -> AsyncIterator["Sandbox"]:
        box = await backend.start(spec)
        sandbox = cls(spec, box, host_mounts=backend.host_mounts)
        request = requests.Start(
            identity=spec.identity,
            workdir=spec.workdir,
            home=spec.home,
            cpus=spec.quota.cpus,
            memory=spec.quota.memory,
            ram_disks=[disk.target for disk in spec.ram_disks],
            watch_memory=not box.limits_memory,
            rlimits=list(box.student_rlimits.items()),
            hosts=spec.hosts,
            has_student=spec.has_student,
            processes=spec.quota.processes,
            disk=spec.quota.disk,
        )
        try:
            await sandbox.ask(request, _START_S, "start")
            if not backend.host_mounts:
                for mount in spec.mounts:
                    if mount not in box.mounted:
                        await sandbox.upload(mount.source, mount.target, root=True)
            yield sandbox
        except SandboxLost as lost:
            ending = await sandbox.remove()
            if ending.detail.strip():
                raise SandboxLost(f"{lost} {ending.detail.strip()[-2000:]}") from None
            raise
        finally:
            await sandbox.remove()

    @property
    def lost(self) -> SandboxLost | None:
        return self._link.channel.lost

    def report_to(self, run: "Run") -> None:
        """Keep what the sandbox prints in this run's transcript, and let its judges read that."""

        async def send_transcript(_: requests.ReadTranscript, stream: Stream) -> None:
            for chunk in run.log.chunks(MAX_FRAME):
                await stream.send(chunk)

        self._run = run
        self._link.channel.on_bug = run.record_bug
        self._link.converse(requests.ReadTranscript, send_transcript)

    async def remove(self) -> Ending:
        """End the sandbox. Cancelling this does not stop the removal."""
        if self._removal is None:
            self._link.channel.close("The sandbox was removed.")
            self.serving.cancel()  # The reader is the backend's again.
            self._removal = asyncio.create_task(self._box.remove())
        return await asyncio.shield(self._removal)

    async def ask(self, request: Request[Answer], seconds: float, what: str) -> Answer:
        """`what` completes "The sandbox did not ...", for when it takes longer than `seconds`."""
        async with self._within(seconds, what):
            return await self._link.ask(request)

    async def open(self, request: Request[None]) -> Stream:
        """The stream of a request that has no time limit. The caller closes it."""
        return await self._link.open(request)

    @contextlib.asynccontextmanager
    async def converse(self, request: Request[None], seconds: float, what: str) -> AsyncIterator[Stream]:
        """Like `ask`, for a request that goes on over a stream."""
        async with self._within(seconds, what):
            with await self._link.open(request) as stream:
                yield stream

    @contextlib.asynccontextmanager
    async def _within(self, seconds: float, what: str) -> AsyncIterator[None]:
        try:
            async with self.clock.timeout(seconds) as countdown:
                yield
        except TimeoutError:
            message = f"The sandbox did not {what} within {seconds:g} s."
            was_throttled = countdown.last_reading_failed and await self._is_throttled()
            raise Unresponsive(message, countdown.was_crowded, was_throttled) from None

    async def _is_throttled(self) -> bool:
        """Under a limit on CPU time, a crowd of processes can keep the proctor from running, whatever its priority."""
        before = await self._box.cpu_seconds()
        if before is None:
            return False
        started = time.monotonic()
        await asyncio.sleep(_THROTTLING_SAMPLE_S)
        used = (await self._box.cpu_seconds() or 0) - before
        return used > _THROTTLED_SHARE * self.spec.quota.cpus * (time.monotonic() - started)

    async def _read_load(self) -> Load | None:
        with contextlib.suppress(Fault):
            return await self._link.ask(requests.ReadLoad())
        return None

    # Commands and files.

    @contextlib.asynccontextmanager
    async def spawn(self, command: Command, **how: Unpack[How]) -> AsyncIterator[Process]:
        """Start a command as the student. Leaving the block before it ends kills its process group."""

        async def feed() -> None:
            with contextlib.suppress(Fault):  # The command need not read it all.
                await _send_bytes(stream, input)

        input = how.get("input", b"")
        request = requests.RunCommand(
            argv=argv_of(command),
            env=dict(how.get("env") or {}),
            cwd=how.get("cwd"),
            root=how.get("root", False),
            merge=how.get("merge", False),
        )
        with await self._link.open(request) as stream:
            feeding = asyncio.create_task(feed())
            try:
                yield Process(stream)
            finally:
                feeding.cancel()

    async def run(
        self, command: Command, *, timeout_s: float | None = None, max_output: int = MAX_OUTPUT, **how: Unpack[How]
    ) -> Completed:
        """Like `spawn`, to the command's end."""
        capture = Capture(max_output)
        async with self.spawn(command, **how) as process:
            return await capture.until(process.wait(capture), self.clock, timeout_s)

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
        with await self._link.open(requests.PutFiles(target, root, private, replace)) as stream:
            await send_tree(stream, str(source), skip)
            stream.end()
            await stream.receive_json()

    async def write(self, path: str, data: bytes, *, mode: int = 0o644, root: bool = False) -> None:
        """Make a file, and the folders above it."""
        with await self._link.open(requests.PutFiles(path, root, private=False, replace=True)) as stream:
            await stream.send_json({"name": "", "mode": mode})
            await _send_bytes(stream, data)
            await stream.receive_json()

    async def read_chunks(self, path: str, *, max_bytes: int) -> AsyncIterator[bytes]:
        """A regular file that the student can read. A missing or larger one raises `Fault`."""
        size = 0
        with await self._link.open(requests.GetFile(path)) as stream:
            async for chunk in stream:
                size += len(chunk)
                if size > max_bytes:
                    raise Fault(f"{path} in the sandbox is larger than {max_bytes} bytes.")
                yield chunk

    async def read(self, path: str, *, max_bytes: int = MAX_OUTPUT) -> bytes:
        return b"".join([chunk async for chunk in self.read_chunks(path, max_bytes=max_bytes)])

    async def set_env(self, student: Mapping[str, str] = {}, root: Mapping[str, str] = {}) -> None:
        """Add variables for the student's later processes, or for tools and judges alone."""
        await self.ask(requests.SetEnv(dict(student), dict(root)), _START_S, "set its variables")

    # Turns and tools.

    async def end_turn(self, *, keep_alive: bool = False) -> None:
        """Stop the tools, and unless `keep_alive`, return only once every process of the student is dead."""
        self._turn_is_over = True
        await self.ask(requests.EndTurn(keep_alive), _END_TURN_S, "end the student's turn")

    async def begin_turn(self) -> None:
        """Let the tools work again after `end_turn`."""
        if self._turn_is_over:
            self._turn_is_over = False
            await self.ask(requests.BeginTurn(), _END_TURN_S, "begin the student's turn")

    async def connect_tools(self, tools: Mapping[str, str]) -> ToolClient:
        self._link.answer(requests.DescribeTools, schemas.describer(len(tools)))
        async with self._within(_TOOLS_START_S, "start its tools"):
            return await ToolClient.connect(await self._link.open(requests.ServeTools(tools)))

    async def serve_tools_inside(
        self, tools: Mapping[str, str], names: Sequence[str], hear: Callable[[InsideCall], Awaitable[None]]
    ) -> str:
        """Serve the tools in `names` over HTTP on the sandbox's loopback, and return their URL."""

        async def report(request: requests.ReportCall, stream: Stream) -> None:
            await hear(InsideCall(request.tool, request.arguments, functools.partial(_let_run, stream)))

        self._link.converse(requests.ReportCall, report)
        self._link.answer(requests.DescribeTools, schemas.describer(len(tools)))
        return await self.ask(requests.ServeToolsInside(tools, names), _TOOLS_START_S, "start its tools")

    # The task.

    async def read_steps(self, request: requests.ReadSteps, seconds: float) -> list[StepPlan]:
        loaded = await self.ask(request, seconds, "finish the task's setup")
        self._keep_printed(loaded.printed)
        self.workdir = loaded.workdir
        return loaded.steps

    async def check_tasks(self, request: requests.CheckTasks, seconds: float) -> list[str | None]:
        return await self.ask(request, seconds, "finish checking the tasks")

    async def begin_episode(self, step: int, seconds: float) -> NextTurn:
        first = await self._outcome_of(requests.BeginEpisode(step), seconds, "come to the first turn of `play`")
        return _expect(NextTurn, first)

    async def judge(self, step: int, reply: "Reply", seconds: float) -> Grade:
        return _expect(Grade, await self.judge_turn(step, reply, seconds))

    async def judge_turn(self, step: int, reply: "Reply", seconds: float) -> Grade | NextTurn:
        """Only an episode can answer with another turn."""
        allowed = seconds * (1 + _JUDGE_GRACE_SHARE) + _JUDGE_GRACE_S
        request = requests.Judge(step, reply.text, reply.stop_reason, seconds)
        return await self._outcome_of(request, allowed, "finish its judge")

    async def _outcome_of(self, request: Request[Judgement], seconds: float, what: str) -> Grade | NextTurn:
        self.plugin_error = None
        judgement = await self.ask(request, seconds, what)
        await self._take_in(judgement.vitals)
        if isinstance(judgement.outcome, JudgeFailure):
            raise JudgeFailed(judgement.outcome)
        return judgement.outcome

    async def read_last_vitals(self) -> None:
        """Learn what can still be learned of a sandbox in which something other than a judge has failed."""
        with contextlib.suppress(Fault):
            await self._take_in(await self.ask(requests.ReadVitals(), _LAST_VITALS_S, "report"))

    async def _take_in(self, vitals: Vitals) -> None:
        self.vitals = vitals
        self._keep_printed(vitals.printed)
        self._box.note_imports(vitals.slow_imports)
        if vitals.hosts_disk_was_full:  # The student itself may have filled it.
            await self._box.measure_disk()

    def _keep_printed(self, text: str) -> None:
        if text and self._run:
            self._run.log.record(events.Log(text))

    # What the host offers the sandbox.

    def answer(self, kind: type[Asked], handler: Callable[[Asked], Awaitable[object]]) -> None:
        """Answer each such request of the proctor's with what `handler` returns."""
        self._link.answer(kind, handler)

    def offer(self, name: str, service: Callable[..., Awaitable[object]]) -> None:
        """Let a judge call `service` with `attempt.ask_host(name, **arguments)`."""
        self._plugin_services[name] = service

    async def _ask_plugin(self, request: requests.AskPlugin) -> object:
        if request.service not in self._plugin_services:
            raise Fault(f"Nothing serves {request.service!r}. Is its plugin installed?")
        try:
            return await self._plugin_services[request.service](**request.arguments)
        except Exception as error:
            self.plugin_error = error
            raise

    async def listen(
        self, accept: Callable[[socket.socket], Awaitable[object]], *, port: int = 0, address: str = LOOPBACK
    ) -> int:
        """Open a port on the sandbox's loopback, which anything in there can reach, and return it. 0 is any free one.

        Each connection is handed to `accept` as a socket, which it must close.
        """
        self._listeners.append(accept)
        return await self.ask(requests.Listen(len(self._listeners) - 1, port, address), _START_S, "open a port")

    async def _connect(self, request: requests.Connect, stream: Stream) -> None:
        if not 0 <= request.listener < len(self._listeners):
            raise Fault("There is no such port.")
        ours, theirs = socket.socketpair()
        splicing = splice(stream, *await asyncio.open_connection(sock=ours))
        await asyncio.gather(self._listeners[request.listener](theirs), splicing)


def _expect(kind: type[Answer], outcome: object) -> Answer:
    if not isinstance(outcome, kind):
        raise Fault(f"The sandbox sent a {type(outcome).__name__} in place of a {kind.__name__}.")
    return outcome


async def _let_run(report: Stream) -> ToolOutput:
    try:
        await report.send_json(True)
        return decode(ToolOutput, await report.receive_json())
    except SandboxLost:
        raise
    except Fault:
        return ToolOutput.of_text("The call ended with no result.", is_error=True)


async def _send_bytes(stream: Stream, data: bytes) -> None:
    for start in range(0, len(data), MAX_FRAME):
        await stream.send(data[start : start + MAX_FRAME])
    stream.end()

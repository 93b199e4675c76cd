"""Running a coding CLI as the student, once for each turn."""

import abc
import asyncio
import contextlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from chalk.sdk import (
    FINISHED,
    Agent,
    Desk,
    Excerpt,
    Fault,
    Mount,
    Process,
    Prompt,
    Reply,
    SandboxLost,
    Settings,
    Stop,
    Transient,
    UsageError,
)
from chalk_agent_cli.lines import Lines, parse
from chalk_agent_cli.program import Program
from chalk_agent_cli.turn import Turn
from chalk_gateway import Gateway, require_credentials, split_model

_STDOUT = 1
_MAX_OUTPUT = 512 << 20  # in one turn, as it ends up on the host's disk
_LINE_COST = 256  # so that empty lines use it up too
_MAX_NOISE = 16 << 10
_CHECK_EVERY_S = 0.5


@dataclass(frozen=True)
class Launch:
    """How to start the CLI for one turn."""

    arguments: Sequence[str]
    input: str
    """Its standard input. The prompt belongs here, as one argument holds only 128 KiB."""
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Text to write first, by name in `turn.folder`."""
    default_env: Mapping[str, str] = field(default_factory=dict)
    """Variables that give way to the image's or the user's own."""


class CliAgent(Agent):
    """A CLI that takes a prompt, works with its own tools, prints one JSON object a line, and exits."""

    program: ClassVar[Program]
    api: ClassVar[str]
    """The model API that it speaks: `anthropic` or `openai`."""
    exit_grace_s: ClassVar[float] = 10
    """How long it may take to exit after its result."""
    silence_s: ClassVar[float] = 300
    """How long it may say nothing while it waits for neither a tool nor the model."""

    uses_tools = False
    runs_inside = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        provider, _ = split_model(settings.model or "")
        if provider not in (None, self.api):
            raise UsageError(f"{self.program.name} speaks only the {self.api} API. Use --agent builtin for {provider}.")
        require_credentials(settings, self.api)
        self._conversation = 0
        self._resume = False

    @abc.abstractmethod
    def launch(self, turn: Turn) -> Launch: ...

    @abc.abstractmethod
    def read(self, event: dict[str, Any], turn: Turn) -> None:
        """Report one event to `turn`. Index it freely: one of the wrong shape is set aside for the log."""

    def mounts(self, platform: str | None) -> Sequence[Mount]:
        return [self.program.mount(platform)]

    @classmethod
    def image_files(cls, platform: str | None) -> Sequence[Mount]:
        """What `chalk sandbox build` adds to the default image."""
        return [Mount(cls.program.file(platform), f"/usr/local/bin/{cls.program.name}")]

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        if prompt.fresh:
            self._conversation += 1
            self._resume = False
        gateway = desk.service(Gateway)
        spec = desk.sandbox.spec
        # In a task, the student's home is the work itself, which the CLI's own files must stay out of.
        parent = "/tmp" if spec.home == spec.workdir else spec.home
        folder = f"{parent}/.chalk-{self.program.name}/{self._conversation}"
        turn = Turn(desk, prompt, folder, await desk.mcp_url(), dict(await gateway.model_env(self.api)))
        turn.resume = self._resume
        noise = Excerpt(_MAX_NOISE)
        answers = gateway.answers
        try:
            status = await self._run(turn, noise)
        finally:
            self._resume |= turn.has_started
            turn.log(noise.text().strip())
        if turn.reply and turn.reply.stop_reason == FINISHED:
            return turn.reply
        has_hung = status is None
        ending = "went silent" if has_hung else f"ended with status {status}"
        # Judged by the gateway's count alone: until the model has answered, the student has done nothing.
        if desk.turn == 1 and not gateway.in_flight and gateway.answers == answers:
            advice = "Check the model's name and the agent's options."
            if not turn.has_started:
                advice = f"The image may lack glibc, or have an old {self.program.name} of its own."
            why = " ".join(turn.logged.text().split()) or "nothing"
            message = f"{self.program.name} {ending} before the model had answered. {advice} It said: {why}"
            if has_hung:
                raise Transient(message)
            raise Fault(message)
        turn.log(f"{self.program.name} {ending}.")
        return turn.reply or Reply(turn.last_words, "agent_hung" if has_hung else "agent_exit")

    async def _run(self, turn: Turn, noise: Excerpt) -> int | None:
        """The CLI's exit status, or None if it hung."""
        launch = self.launch(turn)
        sandbox = turn.desk.sandbox
        try:
            for name, text in launch.files.items():
                await sandbox.write(f"{turn.folder}/{name}", text.encode(errors="replace"))
        except Fault as error:
            if turn.blameless or isinstance(error, SandboxLost):
                raise
            raise Stop("sabotage") from None
        # An image's own CLI comes first. With no image, the PATH may hold any version that this machine has.
        mounted = shlex.quote(self.program.folder)
        has_image = sandbox.spec.image or sandbox.spec.dockerfile
        path = f"$PATH:{mounted}" if has_image else f"{mounted}:$PATH"
        defaults = " ".join(f"{name}=${{{name}:-{shlex.quote(value)}}}" for name, value in launch.default_env.items())
        script = f'mkdir -p {shlex.quote(turn.folder)} && {defaults} PATH={path} exec "$0" "$@"'
        command = ["bash", "-c", script, self.program.name, *launch.arguments]
        env = {**turn.model_env, **launch.env}
        async with sandbox.spawn(command, input=launch.input.encode(errors="replace"), env=env) as process:
            await self._follow(process, turn, noise)
        return process.returncode

    async def _follow(self, process: Process, turn: Turn, noise: Excerpt) -> None:
        """Pass events on as they come, until the CLI exits or hangs."""
        gateway = turn.desk.service(Gateway)
        # Silence is counted in checks and not by the clock, so that a pause of this process adds nothing to it.
        silent_checks = 0

        async def listen() -> None:
            nonlocal silent_checks
            lines = Lines()
            size = 0
            async for fd, chunk in process.output():
                size += len(chunk) + _LINE_COST * chunk.count(b"\n")
                if size > _MAX_OUTPUT:
                    raise Stop("output_limit")
                if fd != _STDOUT:
                    noise.add(chunk)
                    continue
                silent_checks = 0
                for line in lines.feed(chunk):
                    self._take(line, turn, noise)
            self._take(lines.feed(b"\n")[0], turn, noise)

        listening = asyncio.create_task(listen())
        try:
            while not (await asyncio.wait([listening], timeout=_CHECK_EVERY_S))[0]:
                if gateway.in_flight or (turn.open_calls and not turn.reply):
                    silent_checks = 0
                silent_checks += 1
                allowed_s = self.exit_grace_s if turn.reply else self.silence_s
                if (silent_checks - 1) * _CHECK_EVERY_S > allowed_s:
                    return
            listening.result()
        finally:
            listening.cancel()

    def _take(self, line: bytes, turn: Turn, noise: Excerpt) -> None:
        event = parse(line)
        if event is not None:
            # The student can forge any shape, and must not turn its zero into an error that way.
            with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
                return self.read(event, turn)
        return noise.add(line + b"\n")

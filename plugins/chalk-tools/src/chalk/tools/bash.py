"""The `bash` tool."""

import asyncio
import copy
import types
from typing import TYPE_CHECKING, Annotated, Any

from fastmcp.tools import ToolResult

from chalk import ToolBase
from chalk.proctor import Field
from chalk.subprocess import Timer, shells
from chalk.tools import _shell_state
from chalk.tools._causes import Causes
from chalk.tools._errors import ToolError
from chalk.tools._output import Output
from chalk.tools._processes import kill_floods
from chalk.tools._shell import BashProcess

if TYPE_CHECKING:
    from chalk.tools._bash_config import BashConfig as BashConfig

_FRESH = "the working directory, variables, functions and options are reset"
_STATE_S = 30
_FLOODED = "The sandbox's process limit was reached, so the runaway processes were killed."

DEFAULTS = types.SimpleNamespace(default_timeout_s=120, max_output_length=30_000)


def __getattr__(name: str) -> object:
    """`BashConfig` is imported on first use."""
    if name != "BashConfig":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return bash.config_schema


class _ConfigSchema:
    def __get__(self, *_: object) -> "type[BashConfig]":
        from chalk.tools._bash_config import BashConfig

        return BashConfig


class bash(ToolBase["BashConfig"]):
    config_schema: Any = _ConfigSchema()

    def __init__(self) -> None:
        super().__init__()
        self._turn = asyncio.Lock()
        self._causes = Causes()
        self._output: Output | None = None
        self._shell: BashProcess | None = None
        self._stopping: asyncio.Task[None] | None = None

    def default_config(self) -> Any:
        if type(self) is bash:  # A subclass may have a schema of its own.
            return copy.copy(DEFAULTS)
        return super().default_config()

    async def __call__(
        self,
        command: Annotated[str, Field(description="Bash code, of any number of lines.")] = "",
        timeout_s: Annotated[
            float | None, Field(gt=0, description="Seconds to allow, instead of the default limit.")
        ] = None,
        restart: Annotated[bool, Field(description="First kill the shell and its jobs, and start a new one.")] = False,
    ) -> ToolResult:
        """Run a command in a bash shell, and return its stdout and stderr together.

        The working directory, variables, functions and background jobs last from call to call. There is no
        terminal, and stdin is empty. Start a server or other long job with `&`. At the time limit, all that
        the call started is killed. Long output loses its middle. An exit status other than 0 is reported.
        """
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character. Write it as printf '\\0'.")
        if not command and not restart:
            raise ToolError("Give a command, or set restart.")
        async with self._turn:
            if self._stopping:
                await asyncio.shield(self._stopping)
                self._stopping = None
            if self._output is None:
                self._output = Output(self.config.max_output_length)
            notes: list[str] = []
            shell = await self._ready_shell(self._output, restart, notes)
            if not command:
                return ToolResult(content=_compose("", notes))
            limit = timeout_s or self.config.default_timeout_s
            return ToolResult(content=await self._run(shell, self._output, command, limit, notes))

    async def _ready_shell(self, output: Output, restart: bool, notes: list[str]) -> BashProcess:
        if self._shell and restart:
            await self._shell.kill()
        if self._shell and self._shell.exit_status is not None:
            self._forget(self._shell)
            if not restart:
                notes.append(f"The last shell had ended, so this ran in a new one: {_FRESH}.")
        if restart:
            notes.append(f"The shell was restarted: {_FRESH}.")
        retries = 100
        while self._shell is None:
            try:
                self._shell = BashProcess(output.write_end)
                saved_state = shells.add(self._shell.pid, self._save_state)
                if saved_state and not restart:
                    await self._run_quietly(self._shell, output, _shell_state.loading_from(saved_state))
            except BlockingIOError:
                retries -= 1
                if not retries:
                    raise ToolError("Cannot start a shell: the sandbox is at its process limit.") from None
                if kill_floods(None):
                    notes.append(_FLOODED)
                # The dead hold their places until they are reaped.
                await asyncio.sleep(0.02)
            except OSError as error:
                raise ToolError(f"Cannot start bash in this sandbox: {error.strerror}.") from None
        return self._shell

    async def _save_state(self, path: str) -> None:
        async with self._turn:
            if self._stopping:
                await asyncio.shield(self._stopping)
            if self._shell and self._output and self._shell.exit_status is None:
                await self._run_quietly(self._shell, self._output, _shell_state.saving_to(path))

    async def _run_quietly(self, shell: BashProcess, output: Output, command: str) -> None:
        """The student's next command still sees its last status, and what its jobs have printed."""
        status = shell.status
        timer = Timer(_STATE_S)
        shell.start(command)
        while not await shell.wait(_STATE_S):
            if timer.is_up():
                await asyncio.shield(self._stop(shell, output))
        shell.status = status

    async def _run(self, shell: BashProcess, output: Output, command: str, limit: float, notes: list[str]) -> str:
        timer = Timer(limit)
        floods = int(_end_flood(shell, output))
        self._causes.before_command()
        output.follow(on_fork_failure=shell.wake)
        shell.start(command)
        stopped = ""
        try:
            while not stopped and not await shell.wait(limit):
                floods += _end_flood(shell, output)
                if timer.is_up():
                    stopped = f"Timed out after {limit:g} s. Raise timeout_s, or run the command with `&`."
                elif floods > 2:
                    stopped = "The command was stopped, as it kept starting processes."
        except asyncio.CancelledError:
            output.take()
            self._stop(shell, output)
            raise
        text = output.take()
        if floods or _end_flood(shell, output):
            notes.append(_FLOODED)
        if stopped:
            await asyncio.shield(self._stop(shell, output))
            notes.append(stopped)
        else:
            status = shell.exit_status if shell.status is None else shell.status
            notes += self._causes.explain(status, text)
            if status is None:
                notes.append("Bash gave up on the command partway.")
            elif status:
                notes.append(f"Exit status {status}")
        if shell.status is None and shell.exit_status is not None:
            self._forget(shell)
            notes.append(f"The shell ended. The next call starts a new one: {_FRESH}.")
        if stopped:
            raise ToolError(_compose(text, notes))
        return _compose(text, notes)

    def _stop(self, shell: BashProcess, output: Output) -> asyncio.Task[None]:
        """Stop the command in a task of its own, which ends its work even if the call is cancelled."""

        async def stop() -> None:
            await shell.interrupt()
            output.take()  # Bash's remarks on the killing would open the next call's output.

        self._stopping = asyncio.create_task(stop())
        return self._stopping

    def _forget(self, shell: BashProcess) -> None:
        shells.remove(shell.pid)
        shell.close()
        self._shell = None


def _end_flood(shell: BashProcess, output: Output) -> bool:
    suspected = output.fork_failed
    output.fork_failed = False
    return suspected and kill_floods(shell.pid)


def _compose(text: str, notes: list[str]) -> str:
    if not notes:
        return text or "[No output]"
    if text and not text.endswith("\n"):
        text += "\n"
    return text + "\n".join(f"[{note}]" for note in dict.fromkeys(notes))

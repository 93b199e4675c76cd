"""One bash process, and the protocol that drives it.

Bash reads a script from a pipe, one line for each command. The line runs the command through `eval`, so no
syntax error can swallow what follows, and then writes a random token and the status to a second pipe, so no
output can pass for a status. It uses only builtins and touches no disk.
"""

import asyncio
import contextlib
import os
import re
import signal

from chalk.subprocess import popen_as_student, student_env, student_workdir
from chalk.tools._processes import EARLIEST, ProcessClock, kill_started, send

_POLL_S = 0.05
_GRACE_S = 2.0
_ABORT = 62  # A real-time signal that scripts have no use for.
# The shell keeps its two pipes under numbers that scripts are unlikely to use.
_OUT = 50
_REPORT = 51
_TOKEN_AND_VALUE = re.compile(r"([0-9a-f]{12}) ([0-9]{1,3})\n")

# A builtin given too many arguments makes bash drop the whole line that it is running, from any depth of
# loops and functions, and read the next. Nothing else does so without ending the shell or needing a terminal.
_SETUP = f"""\
exec {_OUT}>&1 {_REPORT}>&2 >/dev/null 2>&1
shopt -s expand_aliases execfail
__chalk_status() {{ return "$1"; }}
trap '{{ [[ ${{__chalk_busy-}} ]] && __chalk_busy= && \\builtin shift 1 1 || :; }} 2>/dev/null' {_ABORT}
"""

# After an unclosed "$(", the parser of bash 5.2 crashes on the next quote. A plain syntax error resets it.
_MEND_PARSER = "\\builtin test $BASH_VERSINFO = 5&&\\command eval \\)||:\n"


def _report(token: str, value: str) -> str:
    # A shell that has lost either pipe is of no more use, and its exit is noticed.
    return f"\\builtin echo {token} {value} 2>&{_OUT} >&{_REPORT}||\\builtin exit;__chalk_busy=\n"


def _quote(command: str) -> str:
    return "'" + command.replace("'", "'\\''") + "'"


class BashProcess:
    def __init__(self, output: int) -> None:
        self._loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self._clock = ProcessClock()
            ours.callback(self._clock.close)
            script, self._script = os.pipe()
            theirs.callback(os.close, script)
            ours.callback(os.close, self._script)
            self._reports, reports = os.pipe()
            theirs.callback(os.close, reports)
            ours.callback(os.close, self._reports)
            self._process = popen_as_student(
                ["bash", "-s"],
                executable="/bin/bash" if os.path.exists("/bin/bash") else None,
                stdin=script,
                stdout=output,
                stderr=reports,
                cwd=student_workdir(),
                env=student_env(),
            )
            self._descriptors = ours.pop_all()
        self.pid = self._process.pid
        self.status: int | None = 0
        """The latest command's exit status, or None if it has not run to its end."""
        self._started = EARLIEST
        self._unsent = bytearray()
        self._status_token = self._idle_token = ""
        self._idle = True
        self._hung_up = False
        self._woken: asyncio.Future[None] | None = None
        os.set_blocking(self._script, False)
        os.set_blocking(self._reports, False)
        self._loop.add_reader(self._reports, self._on_report)
        self._send(_SETUP)

    @property
    def exit_status(self) -> int | None:
        """The status that the shell itself ended with, or None while it lives."""
        code = self._process.poll()
        if code is not None and code < 0:  # A signal ended it.
            return 128 - code
        return code

    def start(self, command: str) -> None:
        self._started = self._clock.now()
        token = os.urandom(6).hex()
        mend = last_status = ""
        if self.status:  # The last command failed, perhaps to parse. This one must see its status in `$?`.
            mend = _MEND_PARSER
            last_status = f"__chalk_status {self.status}&&:;"
        # After `builtin eval`, "&&:" spares the line from `set -e` but leaves it in force for the command.
        self._send(
            f"{mend}__chalk_busy=1;{last_status}\\builtin eval -- {_quote(command)} "
            f"</dev/null >&{_OUT} 2>&1 {_OUT}>&- {_REPORT}>&-&&:;{_report(token, '$?')}"
        )
        self._status_token = token
        self._idle_token = ""
        self.status = None
        self._idle = False

    async def wait(self, seconds: float) -> bool:
        """Wait a little, for at most `seconds`, and say whether the command or the shell has ended."""
        if not self._idle:
            self._woken = self._loop.create_future()
            # Subshells hold the pipes too, so only polling is sure to see the shell's end.
            poll_s = 0.002 if self._hung_up else _POLL_S
            timer = self._loop.call_later(min(seconds, poll_s), self.wake)
            try:
                await self._woken
            finally:
                timer.cancel()
        if self._idle or self.exit_status is not None:
            return True
        if not self._idle_token:
            # A line that bash drops reports nothing. This one has a token of its own, since the running
            # command could read it.
            self._idle_token = os.urandom(6).hex()
            self._send(_report(self._idle_token, "0"))
        return False

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    async def interrupt(self) -> None:
        """Stop the command and all that it started. A shell that will not stop is killed."""
        deadline = self._loop.time() + _GRACE_S
        while self._loop.time() < deadline:
            # The shell hears first, or it would go on with what a killed `$(...)` had printed.
            if not self._idle and self.exit_status is None:
                send(self.pid, _ABORT)
                self._idle_token = ""
            ended = await self.wait(0.02)
            if not kill_started(self.pid, self._started) and ended:
                self._send("\\builtin jobs\n")  # Or the next call would be told of the killed ones.
                return
            await asyncio.sleep(0.002)
        await self.kill()

    async def kill(self) -> None:
        """End the shell and all its jobs."""
        if self.exit_status is None:
            kill_started(self.pid, EARLIEST)
            send(-self.pid, signal.SIGKILL)
        while self.exit_status is None:
            await asyncio.sleep(0.001)

    def close(self) -> None:
        self._loop.remove_reader(self._reports)
        self._loop.remove_writer(self._script)
        self._descriptors.close()

    def _send(self, text: str) -> None:
        waiting = bool(self._unsent)
        self._unsent += text.encode(errors="replace")
        if not waiting and not self._flush():
            self._loop.add_writer(self._script, self._on_writable)

    def _on_writable(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._script)

    def _flush(self) -> bool:
        try:
            del self._unsent[: os.write(self._script, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        return not self._unsent

    def _on_report(self) -> None:
        try:
            chunk = os.read(self._reports, 1 << 16)
        except BlockingIOError:
            return
        if not chunk:
            self._hung_up = True
            self._loop.remove_reader(self._reports)
            self.wake()
        for token, value in _TOKEN_AND_VALUE.findall(chunk.decode("latin-1")):
            if token == self._status_token:
                self.status = int(value)
            if token in (self._status_token, self._idle_token):
                self._idle = True
                self.wake()

"""Running a command on a terminal of its own, for a person. `chalk.builtin.terminal` is the other end."""

import asyncio
import contextlib
import fcntl
import os
import signal
import termios
from collections.abc import AsyncIterator, Callable, Mapping

from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.processes import exit_status, feed_input, until_ready
from chalk.proctor.student import demotes, make_demote_fn, seat, student_id
from chalk.protocol.channel import MAX_FRAME, Stream
from chalk.protocol.command import RESIZE, STDOUT, WINDOW_SIZE
from chalk.protocol.errors import Fault
from chalk.protocol.requests import OpenTerminal

_TERMINALS_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


async def run_on_terminal(request: OpenTerminal, env: Mapping[str, str], stream: Stream) -> int:
    """Give the command's status. Cancelling hangs up on it."""
    master, slave = os.openpty()
    try:
        os.set_blocking(master, False)
        termios.tcsetwinsize(master, (request.rows, request.columns))
        if demotes() and not request.root:
            os.fchown(slave, student_id(), -1)
        process = await _start(request, env, slave)
        return await _relay(process, master, stream)
    finally:
        os.close(slave)
        os.close(master)


async def _start(request: OpenTerminal, env: Mapping[str, str], slave: int) -> asyncio.subprocess.Process:
    try:
        return await asyncio.create_subprocess_exec(
            *request.argv,
            env=env,
            cwd=os.path.join(seat.workdir, request.cwd or "."),
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=_make_preexec(request.root),
        )
    except OSError as error:
        raise Fault(f"{request.argv[0]} cannot be started: {error}") from None


def _make_preexec(root: bool) -> Callable[[], None]:
    demote = make_demote_fn()
    # In gVisor a terminal stays with the first session to take it, which must be the one that the launcher starts.
    goes_to_launcher = IS_GVISOR and not (root and seat.hides_root)

    def preexec() -> None:
        if not goes_to_launcher:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        # A signal that was ignored when Chalk started would stay so in every job.
        for number in _TERMINALS_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        if not root:
            demote()

    return preexec


async def _relay(process: asyncio.subprocess.Process, master: int, stream: Stream) -> int:
    loop = asyncio.get_running_loop()
    showing = asyncio.Lock()

    async def show() -> None:
        async with showing:
            await stream.send(bytes([STDOUT]) + _read_what_waits(master))

    async def keep_showing() -> None:
        with contextlib.suppress(Fault):
            while True:
                await until_ready(master, loop.add_reader, loop.remove_reader)
                await show()

    tasks = [asyncio.create_task(keep_showing()), asyncio.create_task(feed_input(master, _keys(stream, master)))]
    try:
        status = await process.wait()
        await show()
        return exit_status(status)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _read_what_waits(master: int) -> bytes:
    """A terminal gives its output in small pieces, and holds much less than a frame."""
    output = b""
    with contextlib.suppress(BlockingIOError):
        while chunk := os.read(master, MAX_FRAME - 1 - len(output)):
            output += chunk
    return output


async def _keys(stream: Stream, master: int) -> AsyncIterator[bytes]:
    async for message in stream:
        if message[0] == RESIZE:
            rows, columns = WINDOW_SIZE.unpack(message[1:])
            termios.tcsetwinsize(master, (rows, columns))
        else:
            yield message[1:]

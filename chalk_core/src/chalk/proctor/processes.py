"""Running a command in the sandbox."""

import asyncio
import contextlib
import errno
import fcntl
import os
import signal
import sys
import termios
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence

from chalk.proctor.spawning import starting_as_student
from chalk.proctor.student import seat
from chalk.protocol.channel import MAX_FRAME
from chalk.protocol.command import STDERR, STDOUT
from chalk.protocol.errors import Fault

_background: set[asyncio.Task[None]] = set()


async def run_process(
    argv: Sequence[str],
    env: Mapping[str, str],
    stdin: AsyncIterable[bytes],
    emit: Callable[[int, bytes], Awaitable[None]],
    *,
    cwd: str | None = None,
    root: bool = False,
    merge: bool = False,
    make_preexec: Callable[..., Callable[[], None]] | None = None,
) -> int:
    """Run a command and return its status. Cancelling kills its process group.

    It is over when the command itself exits, even if something that it started still holds its output.
    `make_preexec` is for another user than the student.
    """
    outputs = {fd: _Output(fd, emit) for fd in ([STDOUT] if merge else [STDOUT, STDERR])}
    child_stdin, feed_fd = os.pipe()
    with os.fdopen(feed_fd, "wb", buffering=0) as feed:
        try:
            with _becoming(root, make_preexec) as preexec:
                process = await asyncio.create_subprocess_exec(
                    *argv,
                    env=env,
                    cwd=os.path.join(seat.workdir, cwd or "."),
                    stdin=child_stdin,
                    stdout=outputs[STDOUT].child_end,
                    stderr=outputs[max(outputs)].child_end,
                    start_new_session=preexec is None,
                    preexec_fn=preexec,
                )
        except (OSError, ValueError, RuntimeError) as error:
            if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
                raise  # The descriptors are the proctor's own.
            # The student can cause this, so it is a status as in a shell, and no fault.
            await emit(max(outputs), f"{argv[0]}: {error}\n".encode(errors="replace"))
            return 127 if isinstance(error, FileNotFoundError) else 126
        finally:
            os.close(child_stdin)
            for output in outputs.values():
                os.close(output.child_end)
        feeding = asyncio.create_task(feed_input(feed_fd, stdin))
        feeding.add_done_callback(lambda _: feed.close())
        try:
            status = await process.wait()
            for output in outputs.values():
                await output.finish()
            return exit_status(status)
        finally:
            if process.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            for output in outputs.values():
                output.wanted = False
            feeding.cancel()
            await asyncio.wait([feeding])


def _becoming(
    root: bool, make_preexec: Callable[..., Callable[[], None]] | None
) -> contextlib.AbstractContextManager[Callable[[], None] | None]:
    if root:
        return contextlib.nullcontext()
    if make_preexec:
        return contextlib.nullcontext(make_preexec(0, 1, 2))
    return starting_as_student(0, 1, 2)


def exit_status(returncode: int) -> int:
    """As a shell gives it: a signal is 128 plus its number."""
    return 128 - returncode if returncode < 0 else returncode


class _Output:
    """A child's output pipe. It is read to the end, so that a service left running gets no SIGPIPE."""

    def __init__(self, tag: int, emit: Callable[[int, bytes], Awaitable[None]]) -> None:
        self._fd, self.child_end = os.pipe()
        os.set_blocking(self._fd, False)
        self._tag = tag
        self._emit = emit
        self._reading = asyncio.Lock()
        self.wanted = True
        task = asyncio.create_task(self._pump())
        _background.add(task)
        task.add_done_callback(_background.discard)

    async def _pump(self) -> None:
        loop = asyncio.get_running_loop()
        while self._fd >= 0:
            await until_ready(self._fd, loop.add_reader, loop.remove_reader)
            async with self._reading:
                with contextlib.suppress(BlockingIOError, Fault):
                    if not (chunk := os.read(self._fd, MAX_FRAME - 1)):
                        os.close(self._fd)
                        self._fd = -1
                    elif self.wanted:
                        await self._emit(self._tag, chunk)

    async def finish(self) -> None:
        """Pass on what the pipe holds now, and nothing later."""
        async with self._reading:
            self.wanted = False
            if self._fd >= 0:
                waiting = int.from_bytes(fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)), sys.byteorder)
                with contextlib.suppress(BlockingIOError):
                    if waiting:
                        await self._emit(self._tag, os.read(self._fd, waiting))


async def feed_input(fd: int, chunks: AsyncIterable[bytes]) -> None:
    loop = asyncio.get_running_loop()
    os.set_blocking(fd, False)
    with contextlib.suppress(BrokenPipeError, Fault):
        async for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                try:
                    rest = rest[os.write(fd, rest) :]
                except BlockingIOError:
                    await until_ready(fd, loop.add_writer, loop.remove_writer)


async def until_ready(fd: int, add: Callable[..., None], remove: Callable[[int], bool]) -> None:
    ready = asyncio.Event()
    add(fd, ready.set)
    try:
        await ready.wait()
    finally:
        remove(fd)

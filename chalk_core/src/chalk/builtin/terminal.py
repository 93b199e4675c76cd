"""A person's terminal, connected to a command in a sandbox. `chalk.proctor.terminal` is the other end."""

import asyncio
import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import TextIO

from chalk.engine.process import Process
from chalk.engine.sandbox import Sandbox
from chalk.protocol.channel import Stream
from chalk.protocol.command import KEYS, RESIZE, STDOUT, WINDOW_SIZE, Command, argv_of
from chalk.protocol.errors import Fault
from chalk.protocol.requests import OpenTerminal, RunCommand

_INPUT = 0
_ERRORS = 2
_CHUNK = 64 << 10
_POLL_S = 0.1
# The student can write to its home, so the shell reads no file from there.
_SHELL = ("bash", "--noprofile", "--norc")
_TERMINAL_ENV = {"TERM": "xterm-256color", "PS1": r"\u:\w\$ ", "INPUTRC": "/etc/inputrc", "HISTFILE": ""}


async def open_terminal(
    sandbox: Sandbox,
    command: Command | None = None,
    *,
    root: bool = False,
    env: Mapping[str, str] = {},
    cwd: str | None = None,
    output: TextIO | None = None,
) -> int:
    """Connect this process's input and `output` to a command, by default a shell, and give its exit status.

    If both are a terminal, the command gets one too. Otherwise it gets pipes, and its errors stay apart.
    """
    argv = _SHELL if command is None else argv_of(command)
    screen = (output or sys.stdout).fileno()
    if not (os.isatty(_INPUT) and os.isatty(screen)):
        with await sandbox.open(RunCommand(argv, dict(env), cwd, root, merge=False)) as stream:
            return await _relay(stream, screen, lambda: _send_input(stream))
    size = termios.tcgetwinsize(screen)
    request = OpenTerminal(argv, {**_TERMINAL_ENV, **env}, cwd, root, rows=size[0], columns=size[1])
    with await sandbox.open(request) as stream, _raw_mode():
        return await _relay(stream, screen, lambda: _send_keys(stream, screen, size))


@contextlib.contextmanager
def _raw_mode() -> Iterator[None]:
    """Each key, Ctrl-C too, then means something only to the sandbox's terminal."""
    before = termios.tcgetattr(_INPUT)
    try:
        tty.setraw(_INPUT, termios.TCSANOW)
        yield
    finally:
        with contextlib.suppress(termios.error):  # The window has been closed.
            termios.tcsetattr(_INPUT, termios.TCSANOW, before)


async def _relay(stream: Stream, screen: int, send: Callable[[], Awaitable[None]]) -> int:
    async def keep_sending() -> None:
        with contextlib.suppress(Fault, OSError, termios.error):  # The command need not read it all.
            await send()
        stream.end()

    process = Process(stream)
    sending = asyncio.create_task(keep_sending())
    try:
        async for fd, chunk in process.output():
            await asyncio.to_thread(_write, screen if fd == STDOUT else _ERRORS, chunk)
    finally:
        sending.cancel()
    assert process.returncode is not None
    return process.returncode


async def _send_input(stream: Stream) -> None:
    while (chunk := await _read()) != b"":
        if chunk:
            await stream.send(chunk)


async def _send_keys(stream: Stream, screen: int, size: tuple[int, int]) -> None:
    while (keys := await _read()) != b"":
        size_now = termios.tcgetwinsize(screen)
        if size_now != size:
            size = size_now
            await stream.send(bytes([RESIZE]) + WINDOW_SIZE.pack(*size))
        if keys:
            await stream.send(bytes([KEYS]) + keys)


async def _read() -> bytes | None:
    """The next input, or None if none comes for a moment. An event loop cannot wait on input that is a file."""
    ready, _, _ = await asyncio.to_thread(select.select, [_INPUT], [], [], _POLL_S)
    return os.read(_INPUT, _CHUNK) if ready else None


def _write(fd: int, chunk: bytes) -> None:
    with open(fd, "wb", closefd=False) as file:
        file.write(chunk)

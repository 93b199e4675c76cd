"""The proctor as a sandbox's first process.

The main thread reaps orphans, and ends the sandbox when the host hangs up, however long the host has been silent. The
services run in a second thread, so nothing that a tool or judge does can keep a sandbox alive.
"""

import asyncio
import contextlib
import fcntl
import os
import select
import signal
import socket
import stat
import sys
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from chalk.proctor import census, memory_watch
from chalk.proctor.log import Log
from chalk.proctor.services import Services
from chalk.proctor.student import PR_SET_DUMPABLE, UMASK, libc, seat
from chalk.protocol.channel import MAX_FRAME, Channel
from chalk.protocol.link import Link

# Orphans become children of the main thread. Waiting for those alone leaves the exit status of every other
# child to the code that started it.
_WNOTHREAD = 0x20000000

encode_output: Callable[[bytes], bytes] | None = None


def live() -> NoReturn:
    """The system call filter must be installed first."""
    if os.getpid() != 1:
        sys.exit("The proctor must be the sandbox's first process: start it with no init and no shell.")
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    os.umask(UMASK)
    # Children inherit descriptors 0 to 2, so the channel moves off them.
    incoming, outgoing, crashes = seat.channel_fds = tuple(os.dup(fd) for fd in (0, 1, 2))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = Log()
    seat.log_inode = os.fstat(1).st_ino

    # The kernel drops any signal to a first process that has no handler for it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    async def serve() -> None:
        channel = Channel(*await _connect(incoming, outgoing), host=False)
        channel.encode = encode_output
        Services(Link(channel), log).register()
        await channel.serve()
        os._exit(0)

    def run() -> None:
        try:
            asyncio.run(serve())
        except BaseException:
            os.write(crashes, traceback.format_exc().encode())
        os._exit(1)

    threading.Thread(target=run, daemon=True).start()
    events = select.poll()
    events.register(incoming, select.POLLRDHUP)
    events.register(woken, select.POLLIN)
    events.register(log.fd, select.POLLIN)
    while incoming not in dict(events.poll(_milliseconds_to_wait())):
        log.drain()
        with contextlib.suppress(BlockingIOError, ChildProcessError):
            os.read(woken, 4096)
            _kill_frozen_forks()
            while os.waitpid(-1, os.WNOHANG | _WNOTHREAD)[0]:
                pass
    os._exit(0)


def _kill_frozen_forks() -> None:
    """Kill each fork of the proctor that the student has stopped before it could become its program.

    The thread that started it waits for that to happen, and would wait for ever.
    """
    with contextlib.suppress(ChildProcessError):  # Zombies do not count as children here.
        while stopped := os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WNOHANG):
            with contextlib.suppress(OSError):
                if census.is_unfinished_fork(stopped.si_pid):
                    os.kill(stopped.si_pid, signal.SIGKILL)


def _milliseconds_to_wait() -> float | None:
    try:
        seconds = memory_watch.watch.look()
    except OSError:  # A judge has used up the descriptors, and may yet give them back.
        seconds = 0.1
    return None if seconds is None else seconds * 1000


async def _connect(incoming: int, outgoing: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if stat.S_ISSOCK(os.fstat(incoming).st_mode) and os.path.sameopenfile(incoming, outgoing):
        return await asyncio.open_connection(sock=socket.socket(fileno=incoming), limit=MAX_FRAME)
    with contextlib.suppress(OSError):  # a larger pipe only saves wake-ups
        for fd in (incoming, outgoing):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, MAX_FRAME)
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(MAX_FRAME)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(incoming, "rb"))
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(outgoing, "wb")
    )
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)

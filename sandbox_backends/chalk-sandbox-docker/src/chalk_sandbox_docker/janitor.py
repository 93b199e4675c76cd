"""Removes a command's containers if the command is killed.

A running container ends with its channel, but one that was created and not yet started has no channel. The
janitor is a shell that waits on a pipe from the command, and starts this module only if the pipe breaks.
"""

import contextlib
import os
import pkgutil
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chalk.sdk import ChalkError, runtime
from chalk_sandbox_docker.container import OWNER
from chalk_sandbox_docker.engine import Engine

_WATCH = 'while read -r line; do [ "$line" = dismissed ] && exit; creating=$line; done; exec "$@" "${creating:-0}"'
_LATE_S = 20  # an engine finishes a request that was under way
_STALE_S = 600


class Janitor:
    def __init__(self, engine: Engine, address: str | None, hold: Sequence[int]) -> None:
        """`address` is what `engine` was made with. The descriptors in `hold` stay open while the janitor lives."""
        self.owner = f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(4)}"
        self._creating = 0
        kind = f"{type(engine).__module__}:{type(engine).__name__}"
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "janitor", sys.executable, "-P", "-m", __name__, kind, address or "", self.owner],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=hold,
            start_new_session=True,
        )
        assert self._process.stdin
        runtime.keep_from_forks(self._process.stdin.fileno(), *hold)

    @contextlib.contextmanager
    def creating(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._creating += change
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._process.stdin.write(b"%d\n" % self._creating)

    def dismiss(self, *, sweep: bool) -> None:
        self._process.communicate(b"" if sweep else b"dismissed\n")


def is_abandoned(container: Mapping[str, Any]) -> bool:
    """Whether no command is using a listed container."""
    if container["State"] != "running" and time.time() - container["Created"] > _STALE_S:
        return True
    host, _, rest = container["Labels"].get(OWNER, "").partition("/")
    pid = rest.partition("/")[0]
    if not pid.isdigit():
        return True
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        # A command in another pid namespace may still be attached to a running one.
        return bool(host == socket.gethostname() and container["State"] != "running")
    except PermissionError:
        pass
    return False


def _sweep(kind: str, address: str, owner: str, creating: str) -> None:
    engine: Engine = pkgutil.resolve_name(kind)(address or None)
    deadline = time.monotonic() + _LATE_S
    while True:
        found = engine.containers(OWNER, owner)
        for container in found:
            with contextlib.suppress(ChalkError), engine.translating():
                engine.remove(container["Id"])
        if time.monotonic() > deadline or not (found or int(creating)):
            return
        time.sleep(0.2)


if __name__ == "__main__":
    _sweep(*sys.argv[1:])

"""Removing a command's sandboxes if the command is killed.

A running sandbox ends with its channel, but one that was created and not yet started has no channel. The janitor is a
shell that waits on a pipe from the command, and starts Python only if the pipe breaks.
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from chalk.runtime.forks import keep_from_forks

_WATCH = 'while read -r line; do [ "$line" = dismissed ] && exit; creating=$line; done; exec "$@" "${creating:-0}"'
_LATE_S = 20  # An engine finishes a request that was under way.
_LOOK_EVERY_S = 0.2


class Janitor:
    def __init__(self, sweeper: str, arguments: Sequence[str], hold: Sequence[int] = ()) -> None:
        """`sweeper` is a `module:function` that takes `arguments`, and returns a function to call again and again.

        That one removes the command's sandboxes, and says whether it found any. The descriptors in `hold` stay open
        while the janitor lives.
        """
        self._creating = 0
        code = f"import sys, {__name__} as janitor; janitor.sweep(*sys.argv[1:])"
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "janitor", sys.executable, "-P", "-c", code, sweeper, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=hold,
            start_new_session=True,
        )
        assert self._process.stdin
        keep_from_forks(self._process.stdin.fileno(), *hold)

    @contextlib.contextmanager
    def creating(self) -> Iterator[None]:
        """Hold this during a request that makes a sandbox, so that the janitor looks out for one that comes late."""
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
        """It blocks until the janitor is gone."""
        self._process.communicate(b"" if sweep else b"dismissed\n")


def sweep(sweeper: str, *words: str) -> None:
    import pkgutil

    *arguments, creating = words
    remove_all: Callable[[], bool] = pkgutil.resolve_name(sweeper)(*arguments)
    deadline = time.monotonic() + _LATE_S
    while (remove_all() or int(creating)) and time.monotonic() < deadline:
        time.sleep(_LOOK_EVERY_S)

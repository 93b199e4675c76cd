"""A process of its own for a project's code.

Loading imports the project as `environment`, runs its code in its folder, and may take seconds. None of that may
happen in a trainer's process. The child is the user's own code, so what it sends back can be unpickled.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from chalk.protocol.errors import ChalkError, Fault, UsageError

T = TypeVar("T")

_EXIT_TIMEOUT_S = 5
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as child; child.serve()"


class Child:
    """It ends when it is closed, or when its parent does."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", _PROGRAM, *map(str, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        self._answers = self._process.stdout
        self._one_at_a_time = threading.Lock()

    def collect(self, generator: Callable[..., Iterable[T]], *arguments: object) -> list[T]:
        """All that a function yields or lists in the child.

        Each item is a pickle of its own, because unpickling holds the interpreter's lock, and so the caller's loop.
        """
        request = pickle.dumps((generator, arguments))
        with self._one_at_a_time:
            try:
                self._requests.write(request)
                self._requests.flush()
                items = list(iter(self._receive, None))
            except (EOFError, BrokenPipeError):
                raise Fault(f"The process that loads the tasks ended with status {self._process.wait()}.") from None
        if items and isinstance(items[-1], ChalkError):
            raise items[-1]
        return items

    def _receive(self) -> Any:
        return pickle.load(self._answers)

    def close(self) -> None:
        """It is asked to end, because a process that its parent has forked may hold its input open."""
        with contextlib.suppress(BrokenPipeError), self._requests:
            pickle.dump(None, self._requests)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_S)
        self._process.kill()
        self._process.wait()
        self._answers.close()


def serve() -> None:
    """The child's part. None ends an answer, and as a request it ends the child."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to report.
    with os.fdopen(os.dup(0), "rb") as requests, os.fdopen(os.dup(1), "wb") as answers:
        # The project's code must not read the requests, nor print among the answers.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        while requests.peek(1):
            request = pickle.load(requests)
            if request is None:
                return
            generator, arguments = request
            try:
                for item in generator(*arguments):
                    pickle.dump(item, answers)
            except UsageError as error:
                pickle.dump(UsageError(str(error)), answers)
            except ChalkError as error:
                pickle.dump(Fault(str(error)), answers)
            sys.stdout.flush()
            pickle.dump(None, answers)
            answers.flush()

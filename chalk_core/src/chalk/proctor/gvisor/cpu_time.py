"""The CPU time that the sandbox has really had, which only the host can tell.

gVisor charges a thread for all the time that it is ready to run, even while a busy machine keeps it waiting.
"""

import time
from concurrent.futures import Future
from typing import NamedTuple

from chalk.proctor.host import host
from chalk.protocol.requests import ReadCpuSeconds


class Reading(NamedTuple):
    time: float
    cpu_seconds: float


class HostsCount:
    def __init__(self) -> None:
        self._latest: Reading | None = None
        self._is_asking = False

    def latest(self) -> Reading | None:
        """The host's last answer, if it has given one. It is asked again, but a caller on the loop cannot wait."""
        if not self._is_asking:
            self._is_asking = True
            host.ask_soon(ReadCpuSeconds()).add_done_callback(self._note)
        return self._latest

    def _note(self, answer: Future[float | None]) -> None:
        self._is_asking = False
        seconds = answer.result()
        if seconds is not None:
            self._latest = Reading(time.monotonic(), seconds)


hosts_count = HostsCount()

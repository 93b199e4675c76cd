"""Which process is working on a ticket. The kernel frees a lock however its process ends."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from chalk.sdk import UsageError
from chalk_tickets.ticket import Ticket

_TRIES = 20  # `holder` takes the lock for an instant


@contextlib.contextmanager
def held(ticket: Ticket) -> Iterator[None]:
    with open(ticket.lock_file, "ab", buffering=0) as file:
        for _ in range(_TRIES):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        else:
            raise UsageError(f"{ticket.name} is already running. See `chalk ticket logs -f {ticket.name}`.")
        ticket.stop_file.unlink(missing_ok=True)
        file.truncate(0)
        file.write(b"%d" % os.getpid())
        try:
            yield
        finally:
            file.truncate(0)


def holder(ticket: Ticket) -> int | None:
    """The id of the process that has the ticket, running or queued."""
    with contextlib.suppress(FileNotFoundError), open(ticket.lock_file, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0) or None
    return None

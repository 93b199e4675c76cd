"""The files and sockets that the proctor, and the programs that `setup()` started, have open."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from chalk.proctor import census
from chalk.proctor.user_namespace import call
from chalk.protocol.errors import Fault
from chalk.protocol.memory import count_in

_PIDFD_OPEN = 434
_PIDFD_GETFD = 438


class Descriptor(NamedTuple):
    process: census.Process
    number: int
    info: os.stat_result

    @property
    def link(self) -> str:
        return f"/proc/{self.process.pid}/fd/{self.number}"


def descriptors() -> Iterator[Descriptor]:
    """In the order of their processes and numbers, which is the same each time that the same setup runs."""
    for process in sorted(census.processes()):
        folder = f"/proc/{process.pid}/fd"
        with contextlib.suppress(OSError):
            for number in sorted(map(int, os.listdir(folder))):
                with contextlib.suppress(FileNotFoundError):
                    yield Descriptor(process, number, os.stat(f"{folder}/{number}"))


@contextlib.contextmanager
def keeping_logs_at_their_ends() -> Iterator[None]:
    """The block may make a log longer. A writer that does not append would then write over what was put back."""
    logs = list(filter(_writes_at_the_end, descriptors()))
    yield
    for log in logs:
        with contextlib.suppress(FileNotFoundError):
            if os.stat(log.link).st_size != log.info.st_size:
                _move_to_the_end(log)


def _writes_at_the_end(descriptor: Descriptor) -> bool:
    if not stat.S_ISREG(descriptor.info.st_mode):
        return False
    details = census.read_proc(f"{descriptor.process.pid}/fdinfo/{descriptor.number}")
    flags = int(str(count_in(details, "flags")), 8)
    only_writes = flags & (os.O_ACCMODE | os.O_APPEND) == os.O_WRONLY
    return only_writes and count_in(details, "pos") == descriptor.info.st_size


def _move_to_the_end(log: Descriptor) -> None:
    try:
        copy = _copy_of(log)
    except OSError:
        raise Fault(
            f"The task's own {log.process.name} would write over {os.readlink(log.link)}, and this engine does not let "
            'Chalk move it to the end. Open that file for appending, with "a" or >>.'
        ) from None
    os.lseek(copy, 0, os.SEEK_END)
    os.close(copy)


def _copy_of(descriptor: Descriptor) -> int:
    """It shares the original's place in the file."""
    if descriptor.process.pid == os.getpid():
        return os.dup(descriptor.number)
    process = call("syscall", _PIDFD_OPEN, descriptor.process.pid, 0)
    try:
        return call("syscall", _PIDFD_GETFD, process, descriptor.number, 0)
    finally:
        os.close(process)

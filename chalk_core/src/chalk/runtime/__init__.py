"""The machine's part: the interpreter and venvs that go into a sandbox, the cache and memory. Backends use it."""

from chalk.protocol.accounts import OWN_HOSTS, account_lines
from chalk.protocol.cpu_time import read_cpu_seconds
from chalk.protocol.errors import Unavailable
from chalk.protocol.memory import MemoryRecord
from chalk.runtime.forks import keep_from_forks
from chalk.runtime.machine import memory_size
from chalk.runtime.mounts import (
    COPY_PYTHON,
    LAUNCH,
    LENT_PYTHON,
    Mount,
    Source,
    can_lend,
    hosts_file,
    interpreter,
    lend,
    mounts_for,
    packages,
    python_arguments,
    user_for,
)
from chalk.runtime.oom import OomWitness

__all__ = [
    "COPY_PYTHON", "LAUNCH", "LENT_PYTHON", "MemoryRecord", "Mount", "OomWitness", "Source", "Unavailable",
    "account_lines", "can_lend", "hosts_file", "interpreter", "keep_from_forks", "lend", "memory_size", "mounts_for",
    "OWN_HOSTS", "packages", "python_arguments", "read_cpu_seconds", "user_for",
]  # fmt: skip

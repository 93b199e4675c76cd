"""The machine's part: the interpreter and venvs that go into a sandbox, the cache and memory. Backends use it."""

from chalk.protocol.accounts import OWN_HOSTS, account_lines
from chalk.protocol.cpu_time import read_cpu_seconds
from chalk.protocol.errors import Unavailable
from chalk.protocol.memory import MemoryRecord
from chalk.runtime.forks import keep_from_forks
from chalk.runtime.janitor import Janitor
from chalk.runtime.machine import memory_size
from chalk.runtime.mounts import (
    COPY_PYTHON,
    LAUNCH,
    LENT_PYTHON,
    PYTHON_IMAGE,
    Mount,
    Source,
    can_mount_own_python,
    hosts_file,
    image_variables,
    interpreter,
    lend,
    machine_name,
    mounts_for,
    packages,
    platform_to_build,
    python_arguments,
    unpack_python,
    user_for,
)
from chalk.runtime.notices import warn
from chalk.runtime.oom import OomWitness
from chalk.runtime.packing import as_roots, pack, version_of
from chalk.runtime.streams import stream_pair

__all__ = [
    "COPY_PYTHON",
    "LAUNCH",
    "LENT_PYTHON",
    "OWN_HOSTS",
    "PYTHON_IMAGE",
    "Janitor",
    "MemoryRecord",
    "Mount",
    "OomWitness",
    "Source",
    "Unavailable",
    "account_lines",
    "as_roots",
    "can_mount_own_python",
    "hosts_file",
    "image_variables",
    "interpreter",
    "keep_from_forks",
    "lend",
    "machine_name",
    "memory_size",
    "mounts_for",
    "pack",
    "packages",
    "platform_to_build",
    "python_arguments",
    "read_cpu_seconds",
    "stream_pair",
    "unpack_python",
    "user_for",
    "version_of",
    "warn",
]

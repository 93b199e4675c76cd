"""What runs in the sandbox. It needs only the standard library until tools are served.

A backend starts it with the runtime's command, or calls `main` in a process that it forked itself.
"""

from collections.abc import Callable, Collection, Mapping

from chalk.author.deferred import Field
from chalk.author.task import Step, Task, instantiate
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.user_namespace import call as call_libc
from chalk.proctor.user_namespace import enter_user_namespace, is_host_root
from chalk.protocol.garbage import without_collection
from chalk.protocol.mcp import ToolOutput
from chalk.protocol.memory import read_memory_record

__all__ = [
    "IS_GVISOR",
    "Field",
    "ToolOutput",
    "call_libc",
    "encode_output",
    "enter_user_namespace",
    "instantiate",
    "is_host_root",
    "main",
    "main_for_root_student",
    "main_in_container",
    "preload",
    "read_memory_record",
    "steps_of",
]


def steps_of(task: Task) -> list[Step]:
    """A task's steps, or the one that stands for its `play`, for a task that wraps another."""
    from chalk.author import episode  # The host imports this package too, and needs none of that.

    return episode.steps_of(task)


def main() -> None:
    """Serve the channel on descriptors 0 and 1 until it ends. Never returns."""
    with without_collection():
        from chalk.proctor import starting

    starting.start()


def main_for_root_student() -> None:
    """Like `main`, but `sudo` works. Start it with `SYS_ADMIN` and `layout.STARTING_VARIABLES`, which it gives up."""
    with without_collection():
        from chalk.proctor import starting

    starting.start_for_root_student()


def main_in_container() -> None:
    """Like `main`, in a container that was started with what `layout.STARTING_CAPABILITIES` describes."""
    with without_collection():
        from chalk.proctor import starting

    starting.start_in_container()


def encode_output(encode: Callable[[bytes], bytes]) -> None:
    """Have all that the proctor sends pass through `encode`, where an engine would log it. Call this before `main`."""
    with without_collection():
        from chalk.proctor import lifetime

    lifetime.encode_output = encode


def preload(tools: Mapping[str, str] = {}, modules: Collection[str] = ()) -> None:
    """Do the imports now, for a backend that forks many proctors from one process.

    `tools` maps a name to its `module:attribute`. `modules` are those that `Box.note_imports` was told of.
    """
    with without_collection():  # It also keeps each fork's collector from copying every page.
        import chalk.author.store
        import chalk.proctor.starting
        import chalk.subprocess  # noqa: F401
        from chalk.proctor.warmup import warm_up

        warm_up(tools, modules)

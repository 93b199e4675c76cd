"""What runs in the sandbox. It needs only the standard library until tools are served.

A backend starts it with the runtime's command, or calls `main` in a process that it forked itself.
"""

import asyncio
import contextlib

from chalk.author.task import instantiate
from chalk.protocol.errors import ChalkError
from chalk.protocol.memory import read_memory_record

__all__ = ["instantiate", "main", "main_hiding_processes", "preload", "read_memory_record"]


def main() -> None:
    """Serve the channel on descriptors 0 and 1 until it ends. Never returns."""
    from chalk.proctor.lifetime import live

    live()


def main_hiding_processes() -> None:
    """Like `main`, in a container that was started with what `layout.HIDING_CAPABILITIES` describes."""
    from chalk.proctor.hiding import hide_processes
    from chalk.proctor.student import seat

    if not hide_processes():
        seat.shows_roots_processes = True
    main()


def preload(tools: dict[str, str] | None = None) -> None:
    """Do the imports now, for a backend that forks many proctors from one process.

    With `tools` (name to `module:attribute`), the MCP server is made ready for them too.
    """
    import chalk.author.store
    import chalk.proctor.lifetime
    import chalk.subprocess  # noqa: F401

    if tools is not None:
        from chalk.proctor.warmup import warm_up

        # A tool that is broken fails again in the runs that use it, which report why.
        with contextlib.suppress(ChalkError):
            asyncio.run(warm_up(tools))

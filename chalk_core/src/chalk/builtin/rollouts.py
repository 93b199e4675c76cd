"""`open_run` and `rollout`: runs that are made from inside the caller's own program.

Chalk is a guest there. It leaves the collector, the working directory, the caller's modules and the signal handlers
as they are, and it does not hold up the event loop. So this module imports the rest of Chalk on a thread.
"""

import asyncio
import contextlib
import importlib
import os
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any

from chalk.protocol.errors import UsageError

if TYPE_CHECKING:
    from chalk.builtin.clients import Client
    from chalk.builtin.external import OpenRun
    from chalk.builtin.resources import SharedResources
    from chalk.engine.store import Result
    from chalk.jobs.forking import Snapshot

_Folder = str | os.PathLike[str] | None
_Row = Mapping[str, object] | None
_imported: list[Any] = []


@contextlib.asynccontextmanager
async def open_run(
    task_id: "str | Snapshot | os.PathLike[str]",
    *,
    row: _Row = None,
    project: _Folder = None,
    out: _Folder = None,
    server: str | None = None,
    **settings: Any,
) -> AsyncIterator["OpenRun"]:
    """Start a run whose student is the caller. Leaving the block, or being cancelled, removes the sandbox.

    `project` is a folder of tasks, by default the project around the current folder. Runs are stored under
    `out`, by default its `runs/`. Any setting can be given by name, such as `seed`. With `row`, the id is a
    dataset's, and the run has that row in place of one from `instances()`.

    Given a snapshot, or its `path`, in place of a task's id, the run starts where that was taken.

    With `server`, a URL, the run is made there, with that server's project and settings.
    """
    agent = settings.pop("agent", None)
    if agent not in (None, "external"):
        raise UsageError(
            f"In open_run your own code is the student, so it takes no agent. To have Chalk play {agent!r}, use "
            f"`await chalk.rollout({task_id!r}, agent={agent!r})`."
        )
    server = server or getattr(task_id, "server", None)
    if server:
        client = await asyncio.to_thread(_client_for, server)
        async with client.open_run(task_id, {"row": row, "project": project, "out": out, **settings}) as remote:
            yield remote
        return
    resources = await _shared_resources()
    run = await resources.open_run(task_id, row, project, out, settings)
    try:
        yield run
    finally:
        await run.close()


async def rollout(
    task_id: str,
    *,
    agent: str,
    n: int = 1,
    row: _Row = None,
    project: _Folder = None,
    out: _Folder = None,
    **settings: Any,
) -> list["Result"]:
    """Have an agent make `n` runs of a task at once, and get their results. The rest is as for `open_run`."""
    if n < 1:
        raise UsageError(f"n must be at least 1, not {n}.")
    if settings.get("server"):
        raise UsageError("A server plays no agent for its clients, so rollout takes none. Use open_run(server=...).")
    resources = await _shared_resources()
    return await resources.rollout(task_id, row, project, out, settings | {"agent": agent}, n)


def _client_for(server: str) -> "Client":
    from chalk.builtin.clients import client_for

    return client_for(server)


async def _shared_resources() -> "SharedResources":
    if not _imported:
        _imported.append(await asyncio.to_thread(importlib.import_module, "chalk.builtin.resources"))
    resources: SharedResources = _imported[0].SharedResources.of_this_loop()
    return resources

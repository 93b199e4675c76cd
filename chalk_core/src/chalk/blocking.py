"""`open_run` and `rollout` for a program that has no event loop. Any thread may call them.

The runs live on one event loop, on a thread of Chalk's own, and so they share a warm backend.
"""

import asyncio
import atexit
import contextlib
import inspect
import os
import sys
import threading
from collections.abc import Coroutine, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from chalk.builtin import rollouts

if TYPE_CHECKING:
    from chalk.engine.store import Result

__all__ = ["BlockingRun", "close", "open_run", "rollout", "wait"]

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, as a forked process has none of its parent's threads."""
_starting = threading.Lock()


class BlockingRun:
    """It has the members of the run that `chalk.open_run` gives, and its methods return once they are done."""

    def __init__(self, run: object) -> None:
        self._run = run

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._run, name)
        if inspect.iscoroutinefunction(member):
            return lambda *arguments, **keywords: wait(member(*arguments, **keywords))
        return member


@contextlib.contextmanager
def open_run(*arguments: Any, **keywords: Any) -> Iterator[BlockingRun]:
    """Like `chalk.open_run`, for a plain `with`."""
    exits = contextlib.AsyncExitStack()
    try:
        yield BlockingRun(wait(exits.enter_async_context(rollouts.open_run(*arguments, **keywords))))
    finally:
        if not sys.is_finalizing():  # By then `close` has ended the run, and the loop's thread no longer runs.
            wait(exits.aclose())


def rollout(*arguments: Any, **keywords: Any) -> list["Result"]:
    """Like `chalk.rollout`."""
    return wait(rollouts.rollout(*arguments, **keywords))


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on Chalk's loop, such as one that opens a whole group at once. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if os.getpid() not in _loops:
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="chalk", daemon=True).start()
            _loops[os.getpid()] = loop
        return _loops[os.getpid()]


@atexit.register
def close() -> None:
    """End every open run, and the warm backends. A later run starts a new one."""
    if os.getpid() in _loops:
        wait(_cancel_other_tasks())


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)

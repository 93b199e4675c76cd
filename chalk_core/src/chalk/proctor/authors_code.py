"""Running a task's own code, which may block, be async, move the process or try to end it."""

import asyncio
import contextlib
import inspect
import os
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from chalk.proctor.host import host
from chalk.proctor.student import UMASK
from chalk.protocol.errors import ChalkError, EnvironmentFault, describe
from chalk.protocol.requests import ReportFault

T = TypeVar("T")

# The one thread starts as the task loads, while there is still room for it.
_thread = ThreadPoolExecutor(1)


async def on_authors_thread(work: Callable[[], T]) -> T:
    def staying_put() -> T:
        with undoing_moves():
            return work()

    return await asyncio.get_running_loop().run_in_executor(_thread, staying_put)


@contextlib.contextmanager
def undoing_moves() -> Iterator[None]:
    """The working directory and the umask are the whole proctor's, and the student's next step inherits them."""
    here = os.open(".", os.O_PATH)
    try:
        yield
    finally:
        os.umask(UMASK)
        os.fchdir(here)
        os.close(here)


def result_of(function: Callable[..., Any], *arguments: object) -> Any:
    """What one of the author's functions returns. An async one gets a loop of its own, in which it may block."""
    outcome = function(*arguments)

    async def awaited() -> Any:
        return await outcome

    return asyncio.run(awaited()) if inspect.isawaitable(outcome) else outcome


def report(error: BaseException) -> str:
    """Describe an exception of the author's code in one line, and print its traceback for the run's log."""
    if not isinstance(error, ChalkError):
        traceback.print_exception(error)
    return describe(error)


def leaves_of(error: BaseException) -> list[BaseException]:
    """The exceptions in a group, at any depth, or else the one exception."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in leaves_of(member)]
    return [error]


async def tell_of_faults(error: BaseException) -> None:
    """An `EnvironmentFault` voids the try, whatever else comes of the exception."""
    for cause in leaves_of(error):
        if isinstance(cause, EnvironmentFault):
            await host.ask(ReportFault(str(cause)))

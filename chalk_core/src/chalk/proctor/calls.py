"""The tool calls under way, which must all end before a judge starts."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from chalk.author.rules import is_chalks_own
from chalk.proctor.student import in_tool
from chalk.protocol.errors import Fault, describe


class Calls:
    """An author's tool may block, even an async one, so it never runs on the loop that serves the channel."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Task[Any]] = set()
        self._running: set[object] = set()

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def cancel(self) -> None:
        for task in self._waiting:
            _cancel_once(task)

    async def run(self, body: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        self._waiting.add(task := asyncio.create_task(self._dispatch(body, arguments)))
        task.add_done_callback(self._waiting.discard)
        try:
            # Awaiting the task itself would pass its cancellation on as the caller's, and end the MCP server.
            await asyncio.wait([task])
        finally:
            _cancel_once(task)
        if task.cancelled():
            raise Fault("The step ended during this call.")
        return task.result()

    async def _dispatch(self, body: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        in_tool.set(True)
        if not inspect.iscoroutinefunction(body):
            blocking = functools.partial(contextvars.copy_context().run, self._call, body, arguments)
            result = await asyncio.wrap_future(self._threads.submit(blocking))
        elif is_chalks_own(body):  # These never block, and skip the detour.
            return await body(**arguments)
        else:
            result = body(**arguments)
        if not inspect.isawaitable(result):
            return result
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._await(result), self._loop))

    def _call(self, body: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        with self._counted():
            return body(**arguments)

    async def _await(self, result: Awaitable[Any]) -> Any:
        with self._counted():
            return await result

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        self._running.add(token := object())
        try:
            yield
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            # A future cannot hold StopIteration, and SystemExit and its like would end the proctor.
            if isinstance(error, Exception) and not isinstance(error, StopIteration):
                raise
            raise Fault(describe(error)) from None
        finally:
            self._running.remove(token)

    @functools.cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(32)

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return loop


def _cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancellation would break into the tool's tidying up."""
    if not task.cancelling():
        task.cancel()

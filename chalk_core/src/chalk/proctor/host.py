"""The way to the host for a task's own code, which runs on other threads and loops than the channel."""

import asyncio
from concurrent.futures import Future

from chalk.protocol.errors import Fault
from chalk.protocol.link import Link
from chalk.protocol.requests import Answer, Request


class Host:
    def __init__(self) -> None:
        self._connection: tuple[Link, asyncio.AbstractEventLoop] | None = None

    def connect(self, link: Link) -> None:
        self._connection = (link, asyncio.get_running_loop())

    async def ask(self, request: Request[Answer]) -> Answer:
        return await asyncio.wrap_future(self.ask_soon(request))

    def ask_soon(self, request: Request[Answer]) -> Future[Answer]:
        if not self._connection:
            raise Fault("This works only in a sandbox, from `play`, a tool, a judge or `setup()`.")
        link, loop = self._connection
        return asyncio.run_coroutine_threadsafe(link.ask(request), loop)


host = Host()

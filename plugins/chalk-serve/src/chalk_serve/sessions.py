"""The clients of the server: how many there may be, and how long each is waited for."""

import asyncio
import secrets
from collections.abc import Coroutine
from typing import Any, TypeVar

from chalk_serve.episodes import Episodes
from chalk_serve.errors import RequestError
from chalk_serve.protocol import MAX_PENDING_REQUESTS, Code
from chalk_serve.served_tasks import ServedTasks

T = TypeVar("T")


class Session:
    """One client, which has at most one run at a time."""

    def __init__(self, served: ServedTasks, idle_seconds: float) -> None:
        self.id = secrets.token_hex(16)
        self.episodes = Episodes(served, idle_seconds)
        self.has_websocket = False
        self.end_reason = "The session was closed."
        """Why it ended, for a client that is still connected."""
        self._idle_seconds = idle_seconds
        self._requests: set[asyncio.Task[object]] = set()
        self._is_leaving = asyncio.Event()
        self._silence = self._wait_for_the_client()
        self.lifetime = asyncio.create_task(self._live())
        """It ends once the sandbox is gone."""

    def start(self, request: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work on a request, for no longer than the session lasts. A client that awaits an answer is not silent."""
        if self._is_leaving.is_set():
            request.close()
            raise RequestError(self.end_reason, Code.SESSION_ERROR)
        if len(self._requests) >= MAX_PENDING_REQUESTS:
            request.close()
            raise RequestError(f"{MAX_PENDING_REQUESTS} requests await their answers already.", Code.CAPACITY_REACHED)
        self._silence.cancel()
        task = asyncio.create_task(request)
        self._requests.add(task)
        task.add_done_callback(self._finish)
        return task

    async def close(self) -> None:
        self._is_leaving.set()
        await asyncio.wait([self.lifetime])

    def _finish(self, request: asyncio.Task[object]) -> None:
        self._requests.remove(request)
        if not self._requests and not self._is_leaving.is_set():
            self._silence = self._wait_for_the_client()

    def _wait_for_the_client(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._idle_seconds, self._give_up)

    def _give_up(self) -> None:
        self.end_reason = f"The server heard nothing for {self._idle_seconds:g} s (its --idle), and removed the run."
        self._is_leaving.set()

    async def _live(self) -> None:
        await self._is_leaving.wait()
        self._silence.cancel()
        for request in self._requests:
            request.cancel()
        await asyncio.gather(*self._requests, return_exceptions=True)
        await self.episodes.close()


class Sessions:
    def __init__(self, served: ServedTasks, most: int, idle_seconds: float) -> None:
        self._served = served
        self._most = most
        self._idle_seconds = idle_seconds
        self._by_id: dict[str, Session] = {}

    def create(self) -> Session:
        if len(self._by_id) >= self._most:
            message = f"The server is full: its --max-runs is {self._most}."
            raise RequestError(message, Code.CAPACITY_REACHED, active_sessions=self._most, max_sessions=self._most)
        session = Session(self._served, self._idle_seconds)
        self._by_id[session.id] = session
        session.lifetime.add_done_callback(lambda _: self._by_id.pop(session.id))
        return session

    def find(self, id: str | None) -> Session:
        if id not in self._by_id:
            raise RequestError("There is no such session. It may have been silent for too long.", Code.SESSION_ERROR)
        return self._by_id[id]

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._by_id.values()))

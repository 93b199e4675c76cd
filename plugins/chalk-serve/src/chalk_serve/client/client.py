"""Reaching a server."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import aiohttp
from yarl import URL

from chalk import Snapshot
from chalk.sdk import Fault, TaskInfo, UsageError, checked_row
from chalk_serve.client.connection import ServerConnection
from chalk_serve.client.run import RemoteRun, RemoteSnapshot
from chalk_serve.protocol import ENVIRONMENT, SPLIT, TOKEN_VARIABLE, Json, checked_token

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=600)


class HttpClient:
    def __init__(self, server: str) -> None:
        try:
            self._url = URL(server)
        except ValueError as error:
            raise UsageError(f"`server` is not a URL: {error}.") from None
        if self._url.user or self._url.password or self._url.query_string:
            raise UsageError(f"`server` cannot hold a password or a query. The token goes in {TOKEN_VARIABLE}.")

    @contextlib.asynccontextmanager
    async def open_run(self, start: object, options: Mapping[str, Any]) -> AsyncIterator[RemoteRun]:
        _refuse_all_but(("token", "row", "seed", "agent_options"), options)
        agent_options = options.get("agent_options") or {}
        _refuse_all_but(("clock",), agent_options)
        choice = {"seed": options.get("seed"), "clock": agent_options.get("clock"), **_starting_point(start)}
        if options.get("row") is not None:
            choice["row"] = checked_row(options["row"])
        async with self._session(options.get("token")) as session:
            with self._translating_errors():
                socket = await session.ws_connect(self._url / "ws", max_msg_size=0)
            run = RemoteRun(str(self._url), ServerConnection(socket), str(getattr(start, "task", start)))
            try:
                await run.start(choice)
                yield run
            finally:
                await run.close()

    def tasks(self, names: Sequence[str], options: Mapping[str, Any]) -> list[TaskInfo]:
        _refuse_all_but(("token", "seed", "agent_options"), options)
        if names:
            raise UsageError("A server lists all its tasks, and takes no names. Choose among them by their `id`.")
        with ThreadPoolExecutor() as thread:  # The caller's thread may have a loop running.
            listing = thread.submit(asyncio.run, self._listing(options.get("token"))).result()
        schemas = listing["tool_schemas"]
        return [
            TaskInfo(task["task_id"], {}, [schemas[name] for name in task["tools"]], task["system_prompt"])
            for task in listing["tasks"]
        ]

    async def _listing(self, token: str | None) -> Json:
        async with self._session(token) as session:
            with self._translating_errors():
                response = await session.post(self._url / ENVIRONMENT / "tasks", json={"split": SPLIT})
                response.raise_for_status()
                listing: Json = await response.json()
        return listing

    def _session(self, token: str | None) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(headers={"Authorization": f"Bearer {checked_token(token)}"}, timeout=_TIMEOUT)

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """aiohttp's errors hold the request's headers, and so the token. None of them is passed on."""
        try:
            yield
        except aiohttp.ClientResponseError as error:
            if error.status == HTTPStatus.UNAUTHORIZED:
                raise UsageError(f"{self._url} refused the token. Give {TOKEN_VARIABLE} its value there.") from None
            raise Fault(f"{self._url} answered with status {error.status}: {error.message}.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Fault(f"Cannot reach `chalk serve --http` at {self._url}: {error}") from None


def _refuse_all_but(allowed: Sequence[str], options: Mapping[str, Any]) -> None:
    refused = [name for name, value in options.items() if name not in allowed and value is not None]
    if refused:
        raise UsageError(f"A server has its own project and settings, so a client cannot give {', '.join(refused)}.")


def _starting_point(start: object) -> Json:
    if isinstance(start, RemoteSnapshot):
        return {"snapshot": start.id}
    if isinstance(start, Snapshot | os.PathLike):
        raise UsageError("A server takes a task's id, or a snapshot that it took itself. It takes no file from here.")
    return {"task_id": start}

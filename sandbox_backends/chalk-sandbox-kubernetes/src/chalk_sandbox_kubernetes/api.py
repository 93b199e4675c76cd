"""The few calls that Chalk makes to the API server, all within one namespace.

Objects stay plain JSON: turning a pod into the library's model classes takes longer than the call.
"""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, Self

import aiohttp
from kubernetes_asyncio.client.rest import RESTClientObject

from chalk.sdk import Fault, Transient, Unavailable, printable, runtime
from chalk_sandbox_kubernetes.login import Login, log_in

Json = dict[str, Any]

_CALL_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=20)
_CALLS_AT_ONCE = 32
_OUTAGE_S = 180
_WARMING_UP_S = 30
_PAUSE_S = 1
_WATCH_S = 240  # Load balancers drop a connection that is silent for longer.
_LARGEST_MESSAGE = 4 << 20


class ApiError(Fault):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes refused: {printable(message)}")
        self.status = status
        self.message = message


class Api:
    def __init__(self, login: Login, namespace: str | None) -> None:
        self.context = login.context
        self.namespace = namespace or login.namespace
        self.address = str(login.configuration.host)
        self._login = login
        self._base = f"{self.address}/api/v1/namespaces/{self.namespace}"
        login.configuration.connection_pool_maxsize = 0  # Each sandbox holds a connection.
        client = RESTClientObject(login.configuration)
        self._session: aiohttp.ClientSession = client.pool_manager
        self._route: dict[str, Any] = {"proxy": client.proxy, "server_hostname": client.server_hostname}
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._renewing = asyncio.Lock()
        self._has_answered = False
        self._last_silent_at = -math.inf

    @classmethod
    async def connect(cls, context: str | None, namespace: str | None) -> Self:
        login = await log_in(context)
        try:
            return cls(login, namespace)
        except OSError as error:
            raise Unavailable(f"The kubeconfig's certificates cannot be used: {error}") from None

    async def close(self) -> None:
        await self._session.close()

    async def create_pod(self, manifest: Json, **query: str) -> Json:
        try:
            return await self.call("POST", "pods", manifest, _OUTAGE_S, **query)
        except ApiError as refusal:
            if "already exists" not in refusal.message:
                raise
        # Its name is random, so an earlier request made it, and the answer was lost.
        return await self.call("GET", f"pods/{manifest['metadata']['name']}")

    async def delete_pod(self, name: str, patience_s: float = _OUTAGE_S) -> None:
        try:
            await self.call("DELETE", f"pods/{name}", patience_s=patience_s, gracePeriodSeconds="0")
        except ApiError as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:
                raise

    async def list_pods(self, selector: str, **query: str) -> Json:
        return await self.call("GET", "pods", None, _OUTAGE_S, labelSelector=selector, **query)

    async def call(
        self, method: str, path: str, body: Json | None = None, patience_s: float = _OUTAGE_S, **query: Any
    ) -> Json:
        """A server that has answered before gets `patience_s` to come back."""
        deadline = time.monotonic() + patience_s
        while True:
            try:
                return await self._call_once(method, path, body, query)
            except Transient as error:
                if not self._has_answered:
                    raise Unavailable(f"{error} Check that `kubectl get pods` works.") from None
                if time.monotonic() > deadline:
                    raise
                runtime.warn("Waiting for Kubernetes. %s", error)
            await asyncio.sleep(_PAUSE_S)

    async def _call_once(self, method: str, path: str, body: Json | None, query: dict[str, Any]) -> Json:
        headers = await self._login.headers()
        status, text = await self._send(method, path, body, query, headers)
        if status == HTTPStatus.UNAUTHORIZED:
            async with self._renewing:
                if headers == await self._login.headers():
                    await self._login.renew()
            status, text = await self._send(method, path, body, query, await self._login.headers())
        if status >= HTTPStatus.BAD_REQUEST:
            raise self._error_for(status, _message_in(text))
        try:
            answer: Json = json.loads(text)
        except ValueError:
            raise Transient(f"{self.address} did not answer as an API server does.") from None
        self._has_answered = True
        return answer

    async def _send(
        self, method: str, path: str, body: Json | None, query: dict[str, Any], headers: dict[str, str]
    ) -> tuple[int, str]:
        how = {"json": body, "params": query, "headers": headers, "timeout": _CALL_TIMEOUT, **self._route}
        try:
            async with self._calls, self._session.request(method, f"{self._base}/{path}", **how) as response:
                return response.status, await response.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._silence(error) from None

    def _silence(self, error: Exception) -> Transient:
        self._last_silent_at = time.monotonic()
        return Transient(f"The API server at {self.address} does not answer: {str(error) or 'it took too long'}.")

    def _error_for(self, status: int, message: str) -> Fault:
        # A server that has just started forbids everything until it has read the roles.
        is_warming_up = time.monotonic() - self._last_silent_at < _WARMING_UP_S
        is_busy = status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR
        lost_a_race = status == HTTPStatus.CONFLICT and "already exists" not in message
        if is_busy or lost_a_race or (status == HTTPStatus.FORBIDDEN and is_warming_up and "quota" not in message):
            return Transient(f"The API server at {self.address} says: {printable(message)}.")
        return ApiError(status, message)

    async def watch_pods(self, selector: str, version: str) -> AsyncIterator[Json]:
        """The events since `version`, until the server ends the watch."""
        query = {"labelSelector": selector, "watch": "true", "resourceVersion": version, "timeoutSeconds": _WATCH_S}
        timeout = aiohttp.ClientTimeout(total=_WATCH_S + 30, connect=_CALL_TIMEOUT.connect)
        how = {"params": query, "headers": await self._login.headers(), "timeout": timeout, **self._route}
        try:
            async with self._session.get(f"{self._base}/pods", **how) as response:
                if not response.ok:
                    raise self._error_for(response.status, _message_in(await response.text(errors="replace")))
                async for line in response.content:
                    yield json.loads(line)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self._silence(error) from None

    async def attach(self, pod: str, container: str) -> aiohttp.ClientWebSocketResponse:
        query = {"container": container, "stdin": "true", "stdout": "true", "stderr": "true"}
        try:
            async with asyncio.timeout(_CALL_TIMEOUT.total):
                socket: aiohttp.ClientWebSocketResponse = await self._session.ws_connect(
                    f"{self._base}/pods/{pod}/attach",
                    params=query,
                    headers=await self._login.headers(),
                    # The API server passes this version through to the node, and would translate a later one.
                    protocols=["v4.channel.k8s.io"],
                    max_msg_size=_LARGEST_MESSAGE,
                    **self._route,
                )
                return socket
        except aiohttp.WSServerHandshakeError as error:
            if error.status == HTTPStatus.UNAUTHORIZED:
                await self._login.renew()
            if error.status == HTTPStatus.FORBIDDEN:
                raise self._error_for(error.status, "the Role must allow `get` and `create` on pods/attach") from None
            raise Transient(f"Kubernetes did not attach to the pod {pod}: it answered {error.status}.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._silence(error) from None


def _message_in(text: str) -> str:
    try:
        return str(json.loads(text)["message"])
    except (ValueError, KeyError, TypeError):
        return text.strip()[:500]

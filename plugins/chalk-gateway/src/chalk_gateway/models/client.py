"""One HTTP exchange with an upstream. This is the only place where a real key is used."""

import contextlib
import errno
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from chalk_gateway import outbound
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.quirks import Quirks
from chalk_gateway.models.requests import ModelRequest
from chalk_gateway.models.restreaming import as_stream
from chalk_gateway.models.upstreams import Post, Upstream

_CONNECT_S = 30
_MAX_ERROR = 64 << 10
_HEADERS = re.compile(r"content-type|retry-after(-ms)?|(x-)?request-id|(anthropic|x)-ratelimit-.*|x-codex-.*")
_SECRET_HEADERS = re.compile(r"authorization|.*(key|token)", re.IGNORECASE)
_HOST_IS_SHORT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ENOSPC, errno.EADDRNOTAVAIL)


class UpstreamClient:
    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        url = urlsplit(upstream.url)
        self._proxy = outbound.proxy_for(url.scheme, url.hostname or "")
        self._tls = outbound.tls_context() if url.scheme == "https" else None
        self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        self._quirks = Quirks()
        self._secrets: set[str] = set()

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def send(
        self, request: ModelRequest, silence_s: float
    ) -> AsyncIterator[tuple[dict[str, str], AsyncIterator[bytes]]]:
        """The headers and chunks of a good answer. Anything else, at any point, raises `ModelCallError`."""
        with self._as_call_errors(silence_s):
            response = await self._open(request, silence_s)
        # An error in the caller's own block, such as a full disk, is not the API's, and is left as it is.
        async with response:
            headers = _headers_of(response)
            kind, chunks = self.upstream.decode(headers.get("content-type", ""), self._read(response, silence_s))
            if self._quirks.holds_back_stream(request) and "event-stream" not in kind:
                kind = "text/event-stream"
                chunks = as_stream(chunks)
            yield headers | {"content-type": kind}, chunks

    async def ask_beside(self, path: str, body: Mapping[str, object] | None = None) -> object:
        """The JSON at a path beside the API's own, or None if the server gives none. A `body` makes it a POST."""
        url = self.upstream.url.removesuffix("/v1") + path
        credentials = await self.upstream.authorize(Post(url, {}, b""))
        method = "GET"
        data = None
        if body is not None:
            method = "POST"
            data = aiohttp.JsonPayload(body)
        try:
            async with await self._request(method, url, credentials, data, _CONNECT_S) as response:
                return await response.json()
        except (aiohttp.ClientError, OSError, ValueError):
            return None

    async def _open(self, request: ModelRequest, silence_s: float) -> aiohttp.ClientResponse:
        has_learned = False
        while True:
            body = self._quirks.body_for(request)
            response = await self._post(request, body, silence_s)
            if response.status == 200:
                return response
            error = await self._error_in(response)
            # Another call may have met the same refusal meanwhile, and learned from it.
            if body == self._quirks.body_for(request) and not self._quirks.learn(request, error):
                break
            has_learned = True
        if has_learned and error.about_the_request:
            self._quirks.forget()
        raise error

    async def _post(
        self, request: ModelRequest, body: Mapping[str, object], silence_s: float
    ) -> aiohttp.ClientResponse:
        post = self.upstream.post(request.path, request.query, request.headers, body)
        credentials = await self.upstream.authorize(post)
        self._secrets.update(_secrets_in(credentials.items()))
        data = aiohttp.BytesPayload(post.data)
        return await self._request("POST", post.url, {**post.headers, **credentials}, data, silence_s)

    async def _request(
        self, method: str, url: str, headers: dict[str, str], data: aiohttp.Payload | None, silence_s: float
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method,
            URL(url, encoded=True),  # a signature covers the path exactly as it is written
            data=data,
            headers=headers,
            timeout=aiohttp.ClientTimeout(sock_connect=min(silence_s, _CONNECT_S), sock_read=silence_s),
            allow_redirects=False,  # the key would follow
            proxy=self._proxy,
            ssl=self._tls or True,
        )

    async def _error_in(self, response: aiohttp.ClientResponse) -> ModelCallError:
        text = b""
        async with response:
            async for chunk in response.content.iter_any():
                text += chunk
                if len(text) >= _MAX_ERROR:
                    break
        return ModelCallError(
            response.status, self._without_secrets(text.decode(errors="replace")), _headers_of(response)
        )

    async def _read(self, response: aiohttp.ClientResponse, silence_s: float) -> AsyncIterator[bytes]:
        with self._as_call_errors(silence_s):
            async for chunk in response.content.iter_any():
                yield chunk

    @contextlib.contextmanager
    def _as_call_errors(self, silence_s: float) -> Iterator[None]:
        try:
            yield
        except aiohttp.ConnectionTimeoutError:
            raise ModelCallError(None, "It stalled before taking the connection") from None
        except TimeoutError:
            raise ModelCallError(None, f"It stalled, sending nothing for {silence_s:g} s", stalled=True) from None
        except aiohttp.ClientResponseError as error:  # its text has the URL, which can hold a password
            raise ModelCallError(None, self._without_secrets(f"{error.status} {error.message}")) from None
        except (aiohttp.ClientError, OSError) as error:
            host_is_short = isinstance(error, OSError) and error.errno in _HOST_IS_SHORT
            text = self._without_secrets(str(error) or type(error).__name__)
            raise ModelCallError(None, text, outside=host_is_short) from None

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[the key]")
        return text


def _headers_of(response: aiohttp.ClientResponse) -> dict[str, str]:
    return {name.lower(): value for name, value in response.headers.items() if _HEADERS.fullmatch(name.lower())}


def _secrets_in(headers: Iterable[tuple[str, str]]) -> list[str]:
    """AWS quotes the session's token when it refuses a signature."""
    return [value.removeprefix("Bearer ") for name, value in headers if _SECRET_HEADERS.fullmatch(name)]

"""One HTTP exchange with an upstream. This is the only place where a real key is used."""

import contextlib
import json
import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from chalk_gateway import outbound
from chalk_gateway.models.failures import Refusal
from chalk_gateway.models.requests import Request
from chalk_gateway.models.upstreams import Upstream

_CONNECT_S = 30
_MAX_ERROR = 64 << 10
_HEADERS = re.compile(r"content-type|retry-after|(x-)?request-id|(anthropic|x)-ratelimit-.*|x-codex-.*")


class Wire:
    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        url = urlsplit(upstream.url)
        self._how: dict[str, Any] = {"proxy": outbound.proxy_for(url.scheme, url.hostname or "")}
        if url.scheme == "https":
            self._how["ssl"] = outbound.tls_context(outbound.ca_files())
        self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def send(
        self, request: Request, silence_s: float
    ) -> AsyncIterator[tuple[dict[str, str], AsyncIterator[bytes]]]:
        """The headers and chunks of a good answer. Anything else, at any point, raises `Refusal`."""
        try:
            async with self._session.post(
                self.upstream.url_for(request.path) + request.query,
                # Written afresh, so that the upstream reads exactly what was checked.
                data=aiohttp.BytesPayload(
                    json.dumps(request.body, separators=(",", ":")).encode(), content_type="application/json"
                ),
                headers={**request.headers, **self.upstream.headers()},
                timeout=aiohttp.ClientTimeout(sock_connect=min(silence_s, _CONNECT_S), sock_read=silence_s),
                allow_redirects=False,  # the key would follow
                **self._how,
            ) as response:
                headers = {k.lower(): v for k, v in response.headers.items() if _HEADERS.fullmatch(k.lower())}
                if response.status != 200:
                    text = b""
                    while len(text) < _MAX_ERROR and (chunk := await response.content.readany()):
                        text += chunk
                    raise Refusal(response.status, self._without_key(text.decode(errors="replace")), headers)
                yield headers, response.content.iter_any()
        except TimeoutError:
            raise Refusal(None, f"It stalled, sending nothing for {silence_s:g} s", stalled=True) from None
        except aiohttp.ClientResponseError as error:  # its text has the URL, which can hold a password
            raise Refusal(None, self._without_key(f"{error.status} {error.message}")) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Refusal(None, self._without_key(str(error) or type(error).__name__)) from None

    def _without_key(self, text: str) -> str:
        return text.replace(self.upstream.key, "[the key]") if self.upstream.key else text

"""Who may talk to the server."""

import base64
import binascii
import secrets

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from chalk_serve.protocol import TOKEN_VARIABLE

HEALTH = "/health"
"""OpenEnv's tools poll this path with no token. Its answer says only that the server is up."""


def guard(token: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A browser names the page that it acts for, and the server has no page of its own.
        if hdrs.ORIGIN in request.headers:
            raise web.HTTPForbidden(text="A request with an Origin header, as a web page sends, is not served.")
        if request.path != HEALTH and not secrets.compare_digest(_token_in(request), token.encode()):
            advice = f"Send the server's {TOKEN_VARIABLE} as `Authorization: Bearer TOKEN`."
            raise web.HTTPUnauthorized(text=advice, headers={hdrs.WWW_AUTHENTICATE: "Bearer"})
        return await handler(request)

    return check


def _token_in(request: web.Request) -> bytes:
    header = request.headers.get(hdrs.AUTHORIZATION, "").encode(errors="replace")
    scheme, _, credentials = header.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials
    if scheme.lower() != b"basic":
        return b""
    # Older clients of OpenEnv's can send no header of their own, but do send the password in a URL.
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except binascii.Error:
        return b""

"""The scripted model's server. It runs in threads, so that a test with or without an event loop can use it."""

import contextlib
import itertools
import json
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from chalk_gateway.models.apis import Json
from chalk_gateway.models.providers import DIALECTS
from chalk_gateway.models.requests import CHAT, COUNT_TOKENS, MESSAGES, PROBE_HEADER, RESPONSES
from chalk_gateway.testing import replies
from chalk_gateway.testing.replies import Call, Error, Raw, Reply, Say, Stall

_FORMS = {MESSAGES: replies.messages, CHAT: replies.chat, RESPONSES: replies.responses}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Seen:
    """A request that the model received."""

    path: str
    headers: Mapping[str, str]
    """With names in lower case."""
    body: Json


class ScriptedModel:
    """A context manager. `script` is a function of the request, or a list whose last reply repeats."""

    def __init__(self, script: Sequence[Reply] | Callable[[Seen], Reply] = ("Done.",)) -> None:
        self.script = script
        self.key = f"made-up-key-{secrets.token_hex(12)}"
        self.requests: list[Seen] = []
        self.probes: list[Seen] = []
        """The gateway's own requests. They use up no reply, and fail as the last one did unless it was provoked."""
        self.script_answers_probes = False
        """Set this for a model that, like a real one, cannot tell the gateway's own requests from the others."""
        self._numbers = itertools.count()
        self._last: Reply = ""
        self._closing = threading.Event()
        self._server = _ModelServer(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def env(self, dialect: str = "anthropic", credential: str | None = None) -> dict[str, str]:
        """The variables that send Chalk here, with a made-up key in `credential` or the dialect's usual one."""
        known = DIALECTS[dialect]
        return {credential or known.key_variable: self.key, f"{dialect.upper()}_BASE_URL": self.url + known.version}

    def _reply_to(self, seen: Seen) -> Reply:
        if PROBE_HEADER in seen.headers:
            self.probes.append(seen)
            if self.script_answers_probes:
                return self._next_reply(seen)
            if _is_the_providers_failure(self._last):
                return self._last
            return Say("Yes.", input_tokens=1, output_tokens=1)
        self.requests.append(seen)
        reply = self._next_reply(seen)
        self._last = reply
        return reply

    def _next_reply(self, seen: Seen) -> Reply:
        if callable(self.script):
            return self.script(seen)
        return self.script[min(next(self._numbers), len(self.script) - 1)]


def _is_the_providers_failure(reply: Reply) -> bool:
    if not isinstance(reply, Error | Stall):
        return False
    if reply.provoked is None:
        return isinstance(reply, Error) and reply.status not in (400, 413, 422)
    return not reply.provoked


class _ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _ModelHandler)
        self.model = model


class _ModelHandler(BaseHTTPRequestHandler):
    server: _ModelServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        if path == COUNT_TOKENS:
            return self._send(200, {"input_tokens": 100})
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        reply = self.server.model._reply_to(seen) if path in _FORMS else Error(404)
        if isinstance(reply, Error):
            error = {"type": _ERROR_TYPES.get(reply.status, "api_error"), "message": reply.message}
            return self._send(reply.status, {"type": "error", "error": error}, {"retry-after": "0", **reply.headers})
        if isinstance(reply, Stall):
            if reply.midway and body.get("stream"):
                self._stream(list(_FORMS[path](Say("Let me think about it."), body))[:3])
            self.close_connection = self.server.model._closing.wait()
            return None
        if isinstance(reply, str):
            reply = Say(reply)
        if isinstance(reply, Call):
            reply = Say(calls=[reply])
        if isinstance(reply, Say):
            events = list(_FORMS[path](reply, body))
            reply = Raw(events=events) if body.get("stream") else Raw(events[0])
        if not reply.events:
            return self._send(reply.status, reply.body, reply.headers)
        self._stream(reply.events)
        if reply.cut:
            self.close_connection = True
            return None
        if path == CHAT:
            self.wfile.write(_chunk("data: [DONE]\n\n"))
        self.wfile.write(_chunk(""))
        return None

    def _send(self, status: int, body: object, headers: Mapping[str, str] = {}) -> None:
        data = json.dumps(body).encode()
        self._start(status, {"content-type": "application/json", "content-length": str(len(data)), **headers})
        self.wfile.write(data)

    def _stream(self, events: Sequence[Json]) -> None:
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(_chunk(f"{name}data: {json.dumps(event)}\n\n"))

    def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _chunk(text: str) -> bytes:
    data = text.encode()
    return b"%x\r\n%s\r\n" % (len(data), data)

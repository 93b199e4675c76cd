"""The page and its data, on loopback, for whoever knows a secret address."""

import secrets
import socketserver
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from chalk.sdk import UsageError, describe, to_json
from chalk_view.library import Library, NotFound
from chalk_view.pages import opening

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the one rule that a page cannot state for itself
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, library: Library, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Leave out --port.") from None
        self.library = library
        self.page = opening(live=True)
        # In the path and not in a cookie, which the browser would send to every other port of this host.
        self.prefix = f"/{secrets.token_urlsafe(24)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.prefix}/"

    def handle_error(self, *request: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab
            sys.excepthook(*sys.exc_info())


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        prefix, _, name = path.rpartition("/")
        # Another site's name may resolve to loopback. Any port will do, as a tunnel changes it.
        local = self.headers.get("Host", "").partition(":")[0] in ("127.0.0.1", "localhost")
        if not (local and secrets.compare_digest(prefix.encode(), self.server.prefix.encode())):
            return self._send(HTTPStatus.FORBIDDEN, "text/plain", "Open the address that `chalk view` printed.")
        if not name:
            return self._send(HTTPStatus.OK, "text/html", self.server.page)
        try:
            document = self._look_up(name, dict(parse_qsl(query)))
        except NotFound as error:
            return self._send(HTTPStatus.NOT_FOUND, "text/plain", str(error))
        except Exception as error:
            return self._send(
                HTTPStatus.INTERNAL_SERVER_ERROR, "text/plain", f"Cannot read the runs. {describe(error)}"
            )
        return self._send(HTTPStatus.OK, "application/json", to_json(document))

    def _look_up(self, name: str, query: dict[str, str]) -> object:
        library = self.server.library
        match name, query:
            case "start", _:
                return library.start()
            case "batches", _:
                return library.batches()
            case "summary", {"batch": batch}:
                return library.summary(batch)
            case "batch", {"batch": batch}:
                return library.batch(batch)
            case "comparison", {"batch": batch, "against": against}:
                return library.comparison(batch, against)
            case "scan", {"batch": batch}:
                return library.scan(batch)
            case "search", {"batch": batch, "text": text}:
                return library.search(batch, text, query.get("after", ""))
            case "run", {"batch": batch, "run": run, "file": file, "offset": offset} if offset.isdecimal():
                return library.transcript(batch, run, file, int(offset[:18]))
            case "changes", {"batch": batch, "run": run}:
                return library.changes(batch, run)
        raise NotFound("There is nothing at this address.")

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Nothing is logged: each line would hold the secret."""

import contextlib
import json
import shlex
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chalk_gateway.testing import ScriptedModel


@pytest.fixture(autouse=True)
def no_proxy_of_this_machine(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def model(monkeypatch):
    """The upstream of both dialects. A test sets its `script`."""
    with ScriptedModel() as model:
        for name, value in (model.env("anthropic") | model.env("openai")).items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def post():
    """The shell command with which a student calls the gateway."""

    def command(path="/v1/messages", curl="", **fields):
        body = {"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}
        return (
            f"curl -sN {curl} $ANTHROPIC_BASE_URL{path} -d {shlex.quote(json.dumps(body | fields, ensure_ascii=False))}"
        )

    return command


@pytest.fixture
def post_anywhere():
    """Like `post`, for the default image, which has no curl."""
    code = """
import http.client, os
gateway = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
gateway.request("POST", "/v1/messages", '{"model": "claude-sonnet-4-5", "max_tokens": 100}')
print((answer := gateway.getresponse()).headers, answer.read())
"""
    return shlex.join(["python3", "-c", code])


@pytest.fixture
def run(local, project):
    """Runs a shell command as the student."""

    def run(command, task="", **settings):
        return local.run(project.task(task), agent="command", agent_options={"run": command}, **settings)

    return run


class _Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"reached")
            if self.path == "/endless":
                self.rfile.read()
                self.server.hung_up.set()

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def listen():
    """Starts a web server on a loopback address, which records what it is `seen` to get."""
    with contextlib.ExitStack() as servers:

        def start(address="127.0.0.1", tls=None):
            server = servers.enter_context(ThreadingHTTPServer((address, 0), _Recorder))
            server.seen, server.hung_up, server.at = [], threading.Event(), f"{address}:{server.server_port}"
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return server

        yield start

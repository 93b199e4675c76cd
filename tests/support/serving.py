"""A `chalk serve --http` of a test's own, and a bare client of it."""

import contextlib
import json

from websockets.sync.client import connect

TOKEN = "made-up-token-for-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


class Server:
    def __init__(self, project, process, log):
        self.project = project
        self.process = process
        self.log = log
        self.url = process.stdout.readline().strip()
        assert self.url, log.read_text()
        self.address = {"server": self.url, "token": TOKEN}

    @contextlib.contextmanager
    def connect(self, query="", headers=AUTHORIZED):
        url = f"{self.url.replace('http', 'ws')}/ws{query}"
        patient = {"ping_interval": None, "open_timeout": None, "close_timeout": None}
        with connect(url, additional_headers=headers, proxy=None, **patient) as socket:
            yield Bare(socket)


class Bare:
    """It sends OpenEnv's messages, and gives the `data` of each answer."""

    def __init__(self, socket):
        self.socket = socket

    def send(self, type, data):
        self.socket.send(json.dumps({"type": type, "data": data}))

    def receive(self):
        return json.loads(self.socket.recv())["data"]

    def reset(self, **choice):
        self.send("reset", choice)
        return self.receive()

    def step(self, type, **action):
        self.send("step", {"type": type, **action})
        return self.receive()

    def bash(self, command):
        return self.step("call_tool", tool_name="bash", arguments={"command": command})["observation"]["result"]["data"]


@contextlib.contextmanager
def serving(project, *words, env=None):
    log = project.root / "server.log"
    variables = {"CHALK_SERVER_TOKEN": TOKEN, **(env or {})}
    with (
        open(log, "w") as file,
        project.start("serve", "--http", 0, "--backend", "local", *words, env=variables, stderr=file) as process,
    ):
        yield Server(project, process, log)
        process.terminate()
    assert "Traceback" not in log.read_text()
    assert TOKEN not in log.read_text()

"""Azure, Bedrock and Vertex, through their real libraries, against mocks of their endpoints.

The libraries look for credentials at a metadata address. So each test has made-up ones, turns that look-up off, and
runs in a network namespace that has nothing but its own loopback.
"""

import base64
import contextlib
import ctypes
import hashlib
import hmac
import json
import os
import struct
import subprocess
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chalk.sdk import Settings, UsageError, make_agent
from chalk.testing import events
from chalk_gateway.testing import Call, Say, replies

CLONE_NEWNET = 0x40000000
TOKEN = "made-up-token"
AWS = {
    "AWS_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "MADEUP",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_SESSION_TOKEN": TOKEN,
}
SOLVE = Say(calls=[Call("bash", {"command": "echo 42 > answer.txt"})])


@pytest.fixture(autouse=True)
def nothing_but_loopback(monkeypatch, tmp_path):
    """Moves this thread, and so the servers and processes that it starts, into a new network namespace."""
    libc = ctypes.CDLL(None)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    with open("/proc/thread-self/ns/net") as usual:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(usual.fileno(), CLONE_NEWNET) == 0


def frame(payload, **headers):
    """A message of AWS's event stream."""
    head = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}"
        head += struct.pack("B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    data = json.dumps(payload).encode()
    message = struct.pack(">II", len(head) + len(data) + 16, len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + data
    return message + struct.pack(">I", zlib.crc32(message))


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.data = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/token":
            return self.answer("application/json", json.dumps({"access_token": TOKEN, "expires_in": 3600}).encode())
        self.body = json.loads(self.data)
        self.server.seen.append(self)
        reply = self.server.script.pop(0)
        if isinstance(reply, tuple):
            return self.answer(*reply)
        form = replies.chat if self.path.endswith("/completions") else replies.messages
        stream = list(form(reply, {"model": "claude-sonnet-5-6", **self.body, "stream": True}))
        if self.path.endswith("invoke-with-response-stream"):
            parts = [{"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in stream]
            frames = [frame(part, message_type="event", event_type="chunk") for part in parts]
            return self.answer("application/vnd.amazon.eventstream", b"".join(frames))
        text = "".join(f"event: {event.get('type', '')}\ndata: {json.dumps(event)}\n\n" for event in stream)
        return self.answer("text/event-stream", text.replace("event: \n", "").encode())

    def answer(self, kind, data, status=200):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def cloud():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server, contextlib.ExitStack() as stack:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.seen = []
        server.script = [SOLVE, Say("Done.")]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        yield server


def run(project, model, env, agent="builtin", status=0):
    words = ["--agent", agent, "--model", model, "--backend", "local"]
    (result,) = project.task().run(*words, env=env, status=status)
    assert TOKEN not in json.dumps([result, events(result)])
    return result


def signature_for(seen):
    """AWS's Signature Version 4, worked out from its specification."""
    names = seen.headers["authorization"].split("SignedHeaders=")[1].partition(",")[0]
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    request = ["POST", seen.path.replace("%", "%25"), "", headers, names, hashlib.sha256(seen.data).hexdigest()]
    time = seen.headers["x-amz-date"]
    scope = [time[:8], "eu-west-1", "bedrock", "aws4_request"]
    text = ["AWS4-HMAC-SHA256", time, "/".join(scope), hashlib.sha256("\n".join(request).encode()).hexdigest()]
    key = b"AWS4made-up-secret"
    for part in [*scope, "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def test_claude_code_on_bedrock_is_signed_for_and_throttling_is_waited_out(project, cloud):
    throttled = frame({"message": "Too many tokens."}, message_type="exception", exception_type="throttlingException")
    solve = Say(calls=[Call("Bash", {"command": "env; echo 42 > answer.txt"})])
    cloud.script = [("application/vnd.amazon.eventstream", throttled), solve, Say("Done.")]
    env = AWS | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": cloud.url}
    result = run(project, "bedrock/global.anthropic.claude-sonnet-5-6-v1:0", env, "claude")
    assert (result["score"], result["stop_reason"]) == (1, "finished")
    assert [each["status"] for each in events(result, "model_error")] == [429]
    assert events(result, "model_call")[-1]["cost_usd"] == pytest.approx(0.0003)
    seen = cloud.seen[-1]
    assert seen.path == "/model/global.anthropic.claude-sonnet-5-6-v1%3A0/invoke-with-response-stream"
    assert seen.body["anthropic_version"] == "bedrock-2023-05-31"
    assert not seen.body.keys() & {"model", "stream"}
    assert seen.headers["authorization"].endswith(f"Signature={signature_for(seen)}")


def test_a_refused_signature_does_not_give_the_sessions_token_away(project, cloud):
    cloud.script = [("application/json", json.dumps({"message": f"x-amz-security-token:{TOKEN}"}).encode(), 403)] * 2
    env = AWS | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": cloud.url}
    result = run(project, "bedrock/openai.gpt-oss-120b-1:0", env, status=1)
    assert "Check the AWS credentials" in result["error"]
    assert cloud.seen[0].path == "/openai/v1/chat/completions"


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("claude-sonnet-5-6", "publishers/anthropic/models/claude-sonnet-5-6:streamRawPredict"),
        ("google/gemini-2.5-pro", "endpoints/openapi/chat/completions"),
    ],
)
def test_vertex_gets_a_service_accounts_token(project, cloud, tmp_path, model, path):
    key = subprocess.run(["openssl", "genrsa", "2048"], capture_output=True, text=True, check=True).stdout
    account = {"type": "service_account", "client_email": "a@b.invalid", "private_key": key, "project_id": "school"}
    (tmp_path / "account.json").write_text(json.dumps(account | {"token_uri": f"{cloud.url}/token"}))
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"), "VERTEX_BASE_URL": f"{cloud.url}/v1"}
    result = run(project, f"vertex/{model}", env)
    assert result["score"] == 1
    assert result["cost_usd"] > 0
    seen = cloud.seen[0]
    assert seen.path == f"/v1/projects/school/locations/global/{path}"
    assert seen.headers["authorization"] == f"Bearer {TOKEN}"
    assert ("model" in seen.body) != (seen.body.get("anthropic_version") == "vertex-2023-10-16")


def test_azure_openai_with_a_key(project, cloud):
    result = run(project, "azure/gpt-5", {"AZURE_OPENAI_ENDPOINT": f"{cloud.url}/", "AZURE_OPENAI_API_KEY": TOKEN})
    assert result["score"] == 1
    assert (cloud.seen[0].path, cloud.seen[0].headers["api-key"]) == ("/openai/v1/chat/completions", TOKEN)


def test_claude_on_azure_with_the_sign_in_of_its_cli(project, cloud, tmp_path):
    token = {"accessToken": TOKEN, "expires_on": 4_000_000_000}
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{json.dumps(token)}'\n")
    (tmp_path / "az").chmod(0o755)
    env = {"ANTHROPIC_FOUNDRY_BASE_URL": f"{cloud.url}/anthropic", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert run(project, "azure/claude-sonnet-5-6", env)["score"] == 1
    assert (cloud.seen[0].path, cloud.seen[0].headers["authorization"]) == ("/anthropic/v1/messages", f"Bearer {TOKEN}")


@pytest.mark.parametrize(
    ("model", "env", "advice"),
    [
        ("bedrock/us.anthropic.claude-sonnet-5-6", {}, "Set AWS_REGION"),
        ("bedrock/us.anthropic.claude-sonnet-5-6", {"AWS_REGION": "us-east-1"}, "Set AWS_PROFILE"),
        ("vertex/claude-sonnet-5-6", {"GOOGLE_APPLICATION_CREDENTIALS": "/nowhere"}, "gcloud auth"),
        ("azure/gpt-5", {}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_what_is_missing_is_named_before_any_sandbox(monkeypatch, model, env, advice):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=advice):
        make_agent(Settings.load(None).replace(agent="builtin", model=model))

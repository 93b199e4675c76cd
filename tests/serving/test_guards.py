"""Who is served, what a client can choose and learn, and what it can hold on to."""

import base64
import contextlib
import json
import socket
import uuid

import httpx2
import psutil
import pytest
from support.processes import is_running
from support.serving import AUTHORIZED, TOKEN, serving
from websockets import ConnectionClosed, InvalidStatus

from chalk.testing import wait_until

ROW = {"id": "mine", "a": 1, "b": 2}


def post(server, path, **how):
    return httpx2.post(server.url + path, trust_env=False, timeout=None, **how)


def status_of_handshake(server, headers):
    try:
        with server.connect(headers=headers):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"any:{password}".encode()).decode()}


def test_nothing_is_served_without_the_token(server):
    wrong = [
        {},
        basic("wrong"),
        *({"Authorization": text} for text in ("Bearer", f"Bearer {TOKEN}x", "Basic a", TOKEN)),
    ]
    for headers in wrong:
        assert status_of_handshake(server, headers) == 401
        assert {post(server, path, headers=headers).status_code for path in ("/mcp", "/chalk/tasks", "/schema")} == {
            401
        }
    assert status_of_handshake(server, AUTHORIZED) == status_of_handshake(server, basic(TOKEN)) == 101


@pytest.mark.parametrize("token", ["", "short"])
def test_the_server_does_not_start_without_a_good_token(project, token):
    assert "token" in project.chalk("serve", "--http", 0, env={"CHALK_SERVER_TOKEN": token}, status=2).stderr.lower()


def test_a_web_page_is_refused_even_with_the_token(server):
    for origin in ("https://example.com", "null", server.url):
        assert status_of_handshake(server, AUTHORIZED | {"Origin": origin}) == 403
        assert post(server, "/mcp", headers=AUTHORIZED | {"Origin": origin}).status_code == 403


def test_the_server_listens_on_loopback_alone(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    told = server.project.chalk("serve", "--http", 0, "--host", "", status=2)
    assert "--host is empty" in told.stderr


def test_the_token_reaches_no_log_or_sandbox(project):
    with serving(project.task(), env={"CHALK_PASS_ENV": "CHALK_SERVER_TOKEN"}) as server:
        with socket.create_connection(("127.0.0.1", httpx2.URL(server.url).port)) as raw:
            raw.sendall(f"GET /ws HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\x01\r\n\r\n".encode())
            assert b" 400 " in raw.recv(100)
        with server.connect() as client:
            client.reset()
            assert TOKEN not in client.bash("env")
            assert TOKEN not in str(psutil.Process(server.process.pid).cmdline())
        assert TOKEN not in server.log.read_text()


def test_a_client_chooses_no_setting(server):
    with server.connect() as client:
        for name, value in {"mounts": ["/:/host"], "pass_env": ["HOME"], "project": "/", "out": "/tmp"}.items():
            assert client.reset(task_id="example", **{name: value})["message"].startswith(f"{name}: Extra inputs")


def test_a_clients_task_id_is_never_a_path(server, project):
    other = project.task(id="other")
    with server.connect() as client:
        client.reset(task_id="example")
        client.step("snapshot")
        snapshot = str(next(server.project.root.glob("runs/*/*/snapshot-*.json")))
        for id in (str(other.root), snapshot, "exam*", "src/environment/tasks/example.py"):
            assert client.reset(task_id=id)["message"].startswith("Unknown task")
            assert "must be a dataset's id" in client.reset(task_id=id, row=ROW)["message"]
        assert client.reset(snapshot=snapshot)["message"].startswith("Unknown snapshot")


def test_a_clients_row_cannot_shape_the_sandbox(server):
    wishes = {
        "root_data": "prompts",
        "student_data": "prompts",
        "dockerfile": "Dockerfile.other",
        "image": "other",
        "build_cmd": "true",
        "student_dependencies": ["pytest"],
        "workdir": "/etc",
        "limits": {"seconds": 1e9},
        "resources": {"gpus": 1},
        "services": {"db": {"command": "true", "port": 1234}},
    }
    with server.connect() as client:
        for name, value in wishes.items():
            assert f"cannot set `{name}`" in client.reset(task_id="sums", row=ROW | {name: value}).get("message", "")
        assert "cannot set `repo`" in client.reset(task_id="example", row={"repo": {"source": "."}}).get("message", "")
        as_its_own_rows = ROW | {"limits": {"tool_calls": 2}, "system_prompt": "Add."}
        assert client.reset(task_id="sums", row=as_its_own_rows)["observation"]["instructions"] == "Add 1 and 2."


def test_a_clients_row_reaches_no_code_on_the_host(server):
    with server.connect() as client:
        refused = client.reset(task_id="prompted", row={"id": "../private"})
        assert "SECRET" not in json.dumps(refused)
        assert "`system_prompt`" in refused["message"]
        assert (
            client.reset(task_id="prompted", row={"id": "own"})["observation"]["messages"][0]["content"] == "Be kind."
        )


def test_any_look_at_the_row_on_the_host_is_noticed(server):
    with server.connect() as client:
        for member in ("__init__", "tools", "workdir", "image"):
            assert f"in `{member}`" in client.reset(task_id=f"reads{member}", row=ROW).get("message", "")
        assert "observation" in client.reset(task_id="sums", row=ROW | {"repo": "A property hides this column."})


def test_a_client_learns_no_answer_and_no_path(server):
    heard = [post(server, "/chalk/tasks", headers=AUTHORIZED, json={"split": "train"}).json()]
    with server.connect() as client:
        heard += [client.reset(task_id="example"), client.step("snapshot")]
        heard += [client.step("end_step"), client.step("end_step")]
        heard += [client.reset(task_id="broken-judge"), client.step("end_step")]
        heard += [client.reset(task_id="broken-setup")]
    assert "SECRET" not in json.dumps(heard)
    assert str(server.project.root.parent) not in json.dumps(heard)
    for fault in heard[-2:]:
        reference = fault["message"].removesuffix(".").rpartition(" ")[2]
        (line,) = (line for line in server.log.read_text().splitlines() if line.startswith(f"fault {reference}"))
        assert "SECRET" in line


def test_a_request_has_a_largest_size(server):
    text = "x" * (16 << 20)
    assert post(server, "/mcp", headers=AUTHORIZED, content=text + "x").status_code == 413
    with server.connect() as client, pytest.raises(ConnectionClosed):
        client.reset(task_id=text)


def test_a_client_cannot_queue_requests_without_end(server):
    with server.connect() as client:
        client.reset(task_id="example")
        with contextlib.suppress(ConnectionClosed):
            for _ in range(65):
                client.send("step", {"type": "call_tool", "tool_name": "bash", "arguments": {"command": "sleep 99"}})
        assert client.receive().get("code") == "CAPACITY_REACHED"


def test_runs_are_bounded_and_a_place_is_free_once_it_is_left(project):
    with serving(project.task(), "--max-runs", 1) as server:
        for _ in range(3):
            with server.connect() as client:
                assert "observation" in client.reset()
                create = {"jsonrpc": "2.0", "method": "openenv/session/create"}
                assert "error" in post(server, "/mcp", headers=AUTHORIZED, json=create).json()
                with server.connect() as second:
                    assert second.receive()["code"] == "CAPACITY_REACHED"


def test_the_sandbox_of_a_client_that_has_gone_is_removed(server):
    mark = uuid.uuid4().hex
    with server.connect() as client:
        client.reset(task_id="example")
        client.bash(f"(exec -a {mark} sleep 600) &> /dev/null &")
        wait_until(lambda: is_running(mark))
        client.send("step", {"type": "call_tool", "tool_name": "bash", "arguments": {"command": "sleep 600"}})
        client.socket.socket.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: not is_running(mark))


def test_the_sandbox_of_a_silent_client_is_removed(project):
    mark = uuid.uuid4().hex
    project.task(f"""
        def setup(self):
            subprocess.Popen([{mark!r}, "600"], executable="sleep")
            time.sleep(0.6)  # A client that waits for an answer is not silent.
    """)

    def falls_silent():
        """It is false if the machine was so busy that the server gave up before the reset."""
        with server.connect() as client, contextlib.suppress(ConnectionClosed):
            if "observation" in client.reset():
                assert "heard nothing" in json.loads(client.socket.recv(60))["data"]["message"]
                assert not is_running(mark)
                return True
        return False

    with serving(project, "--idle", 0.3) as server:
        wait_until(falls_silent)

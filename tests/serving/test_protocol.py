"""OpenEnv's messages and paths, as they are on the wire."""

import json

import httpx2
import pytest
from support.serving import AUTHORIZED


@pytest.fixture
def http(server):
    with httpx2.Client(base_url=server.url, headers=AUTHORIZED, trust_env=False, timeout=None) as client:
        yield client


def test_the_rewards_of_a_run_add_up_to_its_score(server):
    with server.connect() as client:
        first = client.reset(task_id="example", seed=7, episode_id="mine")
        assert (first["reward"], first["done"]) == (None, False)
        assert first["observation"]["instructions"] == "Write 42 to answer.txt."
        assert first["observation"]["messages"][0] == {"role": "system", "content": "Be brief."}
        tools = client.step("list_tools", metadata={})["observation"]["tools"]
        assert tools[0].keys() == {"name", "description", "input_schema"}
        assert client.bash("echo 42 | tee answer.txt") == "42\n"
        second = client.step("end_step")
        assert (second["reward"], second["done"], second["observation"]["score"]) == (None, False, 1)
        last = client.step("end_step", answer="wrong")
        assert (last["reward"], last["done"], last["observation"]["run_result"]["seed"]) == (0.5, True, 7)
        client.send("state", {})
        assert client.receive() == {"episode_id": "mine", "step_count": 4}
        assert client.step("end_step")["code"] == "RUN_OVER"

        client.reset(task_id="sums/1")
        assert "answer.txt" not in client.bash("ls")
        last = client.step("end_step", answer="0")
        assert (last["reward"], last["done"]) == (0, True)


def test_a_null_score_is_an_error_and_no_reward(server):
    with server.connect() as client:
        client.reset(task_id="broken-judge")
        ended = client.step("end_step")
    assert ended["code"] == "NO_SCORE"
    assert "reward" not in ended
    assert ended["observation"]["run_result"]["score"] is None


def test_answers_come_in_the_order_of_their_requests(server):
    with server.connect() as client:
        client.send("reset", {"task_id": "example"})
        client.socket.send("{")
        client.send("step", {"type": "call_tool", "tool_name": "bash", "arguments": {"command": "echo hi"}})
        client.send("state", {})
        assert "instructions" in client.receive()["observation"]
        assert client.receive()["code"] == "INVALID_JSON"
        assert client.receive()["observation"]["result"]["data"] == "hi\n"
        assert client.receive()["step_count"] == 1


def test_a_bad_request_is_explained_and_the_run_goes_on(server):
    with server.connect() as client:
        assert "Start one with reset" in client.step("end_step")["message"]
        client.reset(task_id="sums/1")
        for text, code, hint in [
            ("[" * 100_000, "INVALID_JSON", "not JSON"),
            (b"\xff\xfe\xfd", "INVALID_JSON", "not JSON"),
            ("[]", "VALIDATION_ERROR", "dictionary"),
            ('{"type": "dance"}', "UNKNOWN_TYPE", "dance"),
            ('{"type": "step", "data": {"type": "dance"}}', "VALIDATION_ERROR", "end_step"),
            ('{"type": "step", "data": {"type": "end_step", "anser": "26"}}', "VALIDATION_ERROR", "anser"),
            ('{"type": "step", "data": {"type": "end_step", "answer": 26}}', "VALIDATION_ERROR", "answer"),
            ('{"type": "reset", "data": {"seed": -1}}', "VALIDATION_ERROR", "seed"),
        ]:
            client.socket.send(text)
            error = client.receive()
            assert (error["code"], hint in error["message"]) == (code, True), error
        assert client.step("end_step", answer="42")["reward"] == 1


def test_a_session_that_was_made_over_http_is_shared_with_its_websocket(server, http):
    def rpc(method, **params):
        return http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()

    id = rpc("openenv/session/create")["result"]["session_id"]
    with server.connect(f"?session_id={id}") as client:
        client.reset(task_id="example")
        with server.connect(f"?session_id={id}") as second:
            assert "already" in second.receive()["message"]
        assert "bash" in [tool["name"] for tool in rpc("tools/list", session_id=id)["result"]["tools"]]
        rpc("tools/call", session_id=id, name="bash", arguments={"command": "echo 42 > answer.txt"})
        assert client.bash("cat answer.txt") == "42\n"
        assert rpc("dance")["error"]["code"] == -32601
        assert rpc("openenv/session/close", session_id=id)["result"]["closed"]
        assert client.receive()["code"] == "SESSION_ERROR"
    assert "no such session" in rpc("tools/list", session_id=id)["error"]["message"]


def test_the_server_describes_itself_and_its_tasks(http):
    assert http.get("/health").json() == {"status": "healthy"}
    assert http.get("/metadata").json()["name"] == http.get("/list_environments").json()[0] == "chalk"
    assert "end_step" in json.dumps(http.get("/schema").json()["action"])
    split = {"split": http.get("/chalk/splits").json()[0]["name"]}
    tasks = http.post("/chalk/tasks", json=split).json()["tasks"]
    assert http.post("/chalk/num_tasks", json=split).json() == {"num_tasks": len(tasks)}
    assert http.post("/chalk/task", json=split | {"index": 2}).json() == {"task": tasks[2]}
    assert http.post("/chalk/task_range", json=split | {"start": 1, "stop": 3}).json()["tasks"] == tasks[1:3]
    assert http.post("/chalk/task", json=split | {"index": len(tasks)}).status_code == 400
    assert http.post("/chalk/tasks", json={"split": "test"}).status_code == 400

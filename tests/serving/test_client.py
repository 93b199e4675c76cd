"""`server=URL`: Chalk's own client, held to what a local run does."""

import asyncio
import dataclasses
import inspect
import json
import pickle
import re
import socket
import uuid

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as StandIn
from support import REPOSITORY
from support.processes import is_running
from support.serving import TOKEN, serving

import chalk
import chalk.blocking
from chalk.sdk import Fault, NextStep, OpenRun, Result, UsageError
from chalk.testing import events, wait_until
from chalk_serve.client.run import RemoteRun
from chalk_train.examples import examples


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_a_run_on_a_server_goes_as_a_local_one_does(server):
    async def play(**where):
        async with chalk.open_run("example", seed=7, **where) as run:
            seen = [run.tools, run.stopped, run.result]
            await run.say("Half \ud83d", prompt_token_ids=range(3), completion_token_ids=(4, 5), logprobs=[-1, -0.5])
            seen.append(await run.call("bash", {"command": "echo 42 | tee answer.txt # \ud83d"}, id="mine"))
            for name, arguments in [("nothing", None), ("bash", {"a": float("nan")}), ("bash", {"a": nested(500)})]:
                seen.append(await run.call(name, arguments))
            await run.record_call("think", {"about": "it"}, "Done.")
            with pytest.raises(UsageError, match="2 `logprobs` for 1"):
                await run.say("", prompt_token_ids=[1], completion_token_ids=[2], logprobs=[0.0, 0.0])
            following = await run.end_step()
            result = await run.end_step("word")
            assert await run.end_step() is result is run.result
            seen += [following, following.score, run.messages, run.stopped, await run.call("bash")]
            seen += [result.task, result.status, result.score, result.seed, result.metrics, result.tokens]
            return [*seen, result.sequences], result

    there, result = asyncio.run(play(**server.address))
    here, _ = asyncio.run(play(project=server.project.root, backend="local"))
    assert there == here
    assert (result.score, result.sequences[0].loss_mask) == (1, [0, 0, 0, 1, 1])
    stored = Result.read(server.project.root / "runs" / result.dir)
    assert events(stored, "tool_call")[0]["id"] == "mine"
    assert events(stored, "model_call")[0]["completion_token_ids"] == [4, 5]


def test_the_client_has_every_method_of_a_local_run():
    for name, _ in inspect.getmembers(OpenRun, inspect.iscoroutinefunction):
        assert name.startswith("_") or inspect.iscoroutinefunction(getattr(RemoteRun, name))


def test_rows_limits_and_the_blocking_form(server, monkeypatch):
    monkeypatch.setenv("CHALK_SERVER_TOKEN", f"{TOKEN}\r\n")
    row = {"a": 2, "b": 3, "limits": {"tool_calls": 2}}
    with chalk.blocking.open_run("sums", row=row, server=server.url) as run:
        assert run.call("bash", {"command": "x" * (16 << 20)}).is_error
        assert [run.call("bash", {"command": "true"}).is_error for _ in range(3)] == [False, False, True]
        assert run.stopped
        assert run.end_step().stop_reason == "tool_call_limit"
    with pytest.raises(UsageError, match="lacks `b`"), chalk.blocking.open_run("sums", row={"a": 2}, server=server.url):
        pass


@pytest.mark.parametrize(("is_broken", "score"), [(False, 1), (True, None)])
def test_a_task_that_reacts_and_a_tool_that_ends_it(server, is_broken, score):
    with chalk.blocking.open_run("reacts", **server.address) as run:
        following = run.end_step("hello")
        assert (following.instructions, following.score) == ("You said hello.", None)
        assert run.call("leave", {"is_broken": is_broken}).is_error == is_broken
        assert run.stopped
        assert run.end_step().score == score


def test_a_trainers_examples_count_only_the_time_in_calls(server, monkeypatch):
    monkeypatch.setenv("CHALK_SERVER_TOKEN", TOKEN)
    example = next(each for each in examples(None, server=server.url) if each.task.id == "sums/1")
    with chalk.blocking.open_run(**json.loads(example.run)) as run:
        result = run.end_step("42")
    stored = Result.read(server.project.root / "runs" / result.dir)
    assert (stored.score, stored.conditions["settings"]["agent_options"]) == (1, {"clock": "calls"})


def test_tasks_are_listed_without_their_rows(server):
    here = chalk.tasks(server.project.root)
    assert chalk.tasks(**server.address) == [dataclasses.replace(task, row={}) for task in here]


def test_a_snapshot_starts_runs_on_its_server(server):
    with chalk.blocking.open_run("example", **server.address) as run:
        run.end_step("first")
        run.call("bash", {"command": "echo kept > note"})
        snapshot = pickle.dumps(run.snapshot())
    assert TOKEN.encode() not in snapshot
    with chalk.blocking.open_run(pickle.loads(snapshot), token=TOKEN) as branch:
        assert branch.messages == run.messages
        assert branch.call("bash", {"command": "cat note"}).text == "kept\n"
        assert branch.end_step("word").score == 0.5


def test_a_request_that_is_given_up_leaves_the_run_in_step(server):
    mark = uuid.uuid4().hex

    async def play():
        async with chalk.open_run("example", **server.address) as run:
            endless = asyncio.create_task(run.call("bash", {"command": f"(exec -a {mark} sleep 600)"}))
            await asyncio.to_thread(wait_until, lambda: is_running(mark))
            endless.cancel()
            calls = [run.call("bash", {"command": f"echo {n}"}) for n in range(100)]
            assert [output.text.split()[-1] for output in await asyncio.gather(*calls)] == list(map(str, range(100)))
            ending = asyncio.create_task(run.end_step())
            await asyncio.sleep(0)
            ending.cancel()
            assert await run.end_step() == NextStep(2, "Say the word.")
            await run.call("bash", {"command": f"(exec -a {mark} sleep 600) &> /dev/null &"})
        assert not is_running(mark)
        with pytest.raises(UsageError, match="closed"):
            await run.end_step()

    asyncio.run(play())


def test_the_manuals_example(server, monkeypatch):
    monkeypatch.setenv("CHALK_SERVER_TOKEN", TOKEN)
    example = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/serving.md").read_text(), re.DOTALL)[1]
    exec(example, names := {})
    assert asyncio.run(names["score"](server.url)) == 1


def test_a_fault_is_a_result_with_no_score(server):
    with chalk.blocking.open_run("broken-judge", **server.address) as run:
        result = run.end_step()
    assert (result.status, result.score) == ("error", None)
    with pytest.raises(Fault, match="server's log"), chalk.blocking.open_run("broken-setup", **server.address):
        pass


def test_a_server_that_stops_is_a_fault_and_leaves_no_sandbox(project):
    mark = uuid.uuid4().hex
    with serving(project.task()) as server, chalk.blocking.open_run("example", **server.address) as run:
        run.call("bash", {"command": f"(exec -a {mark} sleep 600) &> /dev/null &"})
        wait_until(lambda: is_running(mark))
        server.process.terminate()
        server.process.wait()
        assert not is_running(mark)
        assert run.call("bash", {"command": "true"}).is_error
        assert run.stopped
        result = run.end_step()
    assert (result.status, result.score) == ("error", None)


def test_the_client_speaks_up_while_its_caller_is_busy():
    async def play():
        spoke_up = asyncio.Event()

        async def answer(request):
            connection = web.WebSocketResponse()
            await connection.prepare(request)
            reset = await connection.receive_json()
            await connection.send_json({"type": "", "id": reset["id"], "data": {"observation": {"idle_seconds": 0.1}}})
            assert (await connection.receive_json())["type"] == "state"
            spoke_up.set()
            return connection

        app = web.Application()
        app.router.add_get("/ws", answer)
        async with StandIn(app) as stand_in, chalk.open_run("any", server=str(stand_in.make_url("")), token=TOKEN):
            await spoke_up.wait()

    asyncio.run(play())


def test_what_a_client_cannot_do_is_a_clear_error(server, tmp_path):
    def error_of(start="example", **changes):
        with pytest.raises(chalk.ChalkError) as caught, chalk.blocking.open_run(start, **server.address | changes):
            pass
        assert TOKEN not in str(caught.value)
        return str(caught.value)

    assert "cannot give backend" in error_of(backend="docker")
    assert "cannot give run" in error_of(agent_options={"run": "true"})
    assert "cannot give project" in error_of(project=tmp_path)
    assert "no file from here" in error_of(tmp_path / "snapshot-1.json")
    assert "Unknown task 'exampel'" in error_of("exampel")
    assert "refused the token" in error_of(token=f"not {TOKEN}")
    assert "Set CHALK_SERVER_TOKEN" in error_of(token=None)
    assert "must be a URL" in error_of(server="127.0.0.1")
    assert "cannot hold a password" in error_of(server=server.url.replace("//", f"//me:{TOKEN}@"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "Cannot reach" in error_of(server=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(UsageError, match="open_run"):
        chalk.blocking.rollout("example", agent="none", **server.address)
    with chalk.blocking.open_run("example", **server.address) as run, pytest.raises(UsageError, match="on the server"):
        print(run.dir)

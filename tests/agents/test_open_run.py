"""`chalk.open_run`, as a trainer uses it."""

import asyncio
import uuid

import pytest
from support import backends
from support.processes import is_running

import chalk
from chalk.sdk import Desk, NextStep, Result, Stop, UsageError
from chalk.testing import events, wait_until


def test_many_runs_at_once_share_nothing(two_steps, backend):
    project, count = two_steps(), 12

    async def rollout(number, all_seated):
        async with chalk.open_run("example", project=project.root, **backends.settings_for(backend)) as run:
            assert [message["content"] for message in run.messages] == ["Be brief.", "Write 42 to answer.txt."]
            assert "bash" in [tool["name"] for tool in run.tools]
            await run.call("bash", {"command": f"echo {42 + number % 2} > answer.txt; echo {number} >> /tmp/mine"})
            await all_seated.wait()
            assert await run.end_step() == NextStep(2, "Say the word.")
            assert (await run.call("bash", {"command": "echo $(</tmp/mine)"})).text.startswith(f"{number}\n")
            return await run.end_step("word")

    async def train():
        all_seated = asyncio.Barrier(count)
        return await asyncio.gather(*(rollout(number, all_seated) for number in range(count)))

    results = asyncio.run(train())
    assert [result.score for result in results] == [1, 0.5] * (count // 2)
    assert len({result.dir for result in results}) == count


def test_cancelling_removes_the_sandbox_and_spares_the_others(project):
    project, mark = project.task(), uuid.uuid4().hex

    async def rollout(command):
        async with chalk.open_run("example", project=project.root) as run:
            await run.call("bash", {"command": command})
            return await run.end_step()

    async def train():
        unborn, busy = (asyncio.create_task(rollout(f"exec -a {mark} sleep 600")) for _ in range(2))
        spared = asyncio.create_task(rollout("echo 42 > answer.txt"))
        await asyncio.sleep(0)
        unborn.cancel()
        await asyncio.to_thread(wait_until, lambda: is_running(mark))
        busy.cancel()
        await asyncio.wait([unborn, busy])
        assert unborn.cancelled() and busy.cancelled()
        assert not is_running(mark)
        return await spared

    assert asyncio.run(train()).score == 1


def test_a_call_that_is_given_up_leaves_the_run_usable(local, project):
    student = local.seat(project.task())
    with pytest.raises(TimeoutError):
        local.wait(asyncio.wait_for(student.run.call("bash", {"command": "sleep 600"}), 0.3))
    assert student.bash("echo 42 | tee answer.txt").endswith("42\n")
    assert student.score() == 1


def test_the_limit_on_calls_holds_for_each_step(local, two_steps):
    student = local.seat(two_steps("limits = Limits(tool_calls=1)"))
    student.bash("echo 42 > answer.txt")
    assert student.call("bash", command="rm answer.txt").is_error
    assert student.run.stopped
    assert student.end_step().number == 2
    assert student.bash("cat answer.txt").startswith("42\n")
    result = student.end_step("word")
    assert [(step["score"], step["stop_reason"]) for step in result.steps] == [(1, "tool_call_limit"), (1, "finished")]


def test_of_calls_made_at_once_those_within_the_limit_finish(local, project):
    student = local.seat(project.task("limits = Limits(tool_calls=2)"))

    async def at_once():
        commands = ["sleep 0.2", "echo 42 > answer.txt", "rm answer.txt"]
        return await asyncio.gather(*(student.run.call("bash", {"command": each}) for each in commands))

    assert [output.is_error for output in local.wait(at_once())] == [False, False, True]
    assert student.score() == 1


def test_a_steps_time_begins_when_the_caller_is_told_of_it(local, two_steps):
    student = local.seat(two_steps("limits = Limits(seconds=2)"))
    assert student.call("bash", command="echo 42 > answer.txt; sleep 600").is_error
    local.wait(asyncio.sleep(2.5))  # a model that is still writing its next message
    assert student.end_step().number == 2
    result = student.end_step("word")
    assert [(step["score"], step["stop_reason"]) for step in result.steps] == [(1, "time_limit"), (1, "finished")]


def test_the_model_gets_the_first_block_and_the_transcript_all(local, project):
    project.task("tools = ['two']").write(
        "src/environment/tools/two.py",
        '''
        from fastmcp.tools.tool import ToolResult
        from mcp.types import TextContent

        def two() -> ToolResult:
            """Two blocks."""
            return ToolResult(content=[TextContent(type="text", text=text) for text in ("shown", "kept")])
        ''',
    )
    student = local.seat(project)
    assert student.call("two").text == "shown"
    (event,) = events(result := student.end_step(), "tool_result")
    (listed,) = events(result, "tools")
    assert [(tool["name"], tool["description"]) for tool in listed["tools"]] == [("two", "Two blocks.")]
    assert (event["text"], [block["text"] for block in event["content"]]) == ("shown", ["shown", "kept"])


def test_a_policy_that_says_nothing_is_graded(local, project):
    assert local.seat(project.task()).score(None) == 0


def test_a_broken_judge_is_a_result_with_no_score(local, project):
    result = local.seat(project.task("def judge(self, attempt): return 1 / 0")).end_step()
    assert result.score is None
    assert "ZeroDivisionError" in result.error


def test_ending_twice_at_once_does_not_hang(local, project):
    run = local.seat(project.task()).run

    async def end_twice():
        return await asyncio.wait_for(asyncio.gather(run.end_step(), run.end_step()), 60)

    first, second = local.wait(end_twice())
    assert isinstance(first, Result)
    assert first == second


def test_misuse_is_a_clear_error(project):
    async def train():
        with pytest.raises(UsageError, match="Did you mean 'example'"):
            async with chalk.open_run("exampel", project=project.root):
                pass
        with pytest.raises(UsageError, match="not a folder"):
            async with chalk.open_run("example", project=project.root / "nowhere"):
                pass
        assert not list(project.root.glob("runs/*"))
        async with chalk.open_run("example", project=project.root) as run:
            pass
        with pytest.raises(UsageError, match="closed"):
            await run.end_step()

    project.task()
    asyncio.run(train())


def test_a_call_that_fails_after_its_step_has_ended_leaves_the_next_step_alone(two_steps, monkeypatch):
    project = two_steps()
    next_step_began = asyncio.Event()

    async def meet_a_limit_late(*_, **__):
        await next_step_began.wait()
        raise Stop("tool_call_limit")

    async def rollout():
        async with chalk.open_run("example", project=project.root, backend="local") as run:
            await run.call("bash", {"command": "echo 42 > answer.txt"})
            monkeypatch.setattr(Desk, "call", meet_a_limit_late)
            late = asyncio.create_task(run.call("bash", {"command": "true"}))
            await asyncio.sleep(0)
            await run.end_step()
            next_step_began.set()
            assert (await late).text == "The step is over."
            assert not run.stopped
            return await run.end_step("word")

    result = asyncio.run(rollout())
    assert (result.score, result.stop_reason) == (1, "finished")

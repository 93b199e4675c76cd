"""A host that is paused, however long, costs no student its work or its time."""

import asyncio
import json
import signal
import time

import pytest
from support import backends

import chalk
from chalk.sdk import Agent, Reply, run_job
from chalk.testing import wait_until

SOLVE = {"command": "echo 42 > answer.txt"}


@pytest.fixture
def short_clocks(monkeypatch):
    monkeypatch.setattr("chalk.engine.sandbox._END_TURN_S", 2)


def test_a_loop_that_blocks_as_work_is_handed_in_changes_no_score(project, short_clocks):
    project.task()

    async def rollout(delay, ready):
        async with chalk.open_run("example", project=project.root) as run:
            await run.call("bash", SOLVE)
            await ready.wait()
            for _ in range(delay):
                await asyncio.sleep(0)
            return await run.end_step()

    async def train():
        ready = asyncio.Barrier(9)
        rollouts = [asyncio.create_task(rollout(delay, ready)) for delay in range(8)]
        await ready.wait()
        for _ in range(9):
            await asyncio.sleep(0)
        time.sleep(3)
        return await asyncio.gather(*rollouts)

    assert [(result.score, result.stop_reason) for result in asyncio.run(train())] == [(1, "finished")] * 8


def test_a_blocked_loop_uses_none_of_a_steps_time(project, backend):
    project.task("limits = Limits(seconds=4)")

    async def train():
        async with chalk.open_run("example", project=project.root, **backends.settings_for(backend)) as run:
            time.sleep(4.5)
            await asyncio.sleep(0.2)
            await run.call("bash", SOLVE)
            return await run.end_step()

    result = asyncio.run(train())
    assert (result.score, result.stop_reason) == (1, "finished")


def test_a_sandbox_lives_however_long_its_owner_is_silent(local, project):
    """Setup makes a day pass on the proctor's clock, and the orphan's end wakes the thread that would notice."""
    project.task("""
        def setup(self):
            real = time.monotonic
            def later():
                time.sleep(0.5)
                time.monotonic = lambda: real() + 86400
                os.system("sleep 0.1 &")
            __import__("threading").Thread(target=later).start()
        limits = Limits(seconds=float("inf"))
    """)
    student = local.seat(project)
    time.sleep(1.5)
    student.bash(SOLVE["command"])
    assert student.score() == 1


def test_a_suspended_command_goes_on_as_if_it_never_was(project):
    project.task("""
        limits = Limits(seconds=5)
        steps = [Step("", exact_answer(42), "sleep 1; echo 42")]
    """)
    with project.start("run", "-n", 6, "-j", 6, "--json") as command:
        transcripts = lambda: [path.read_text() for path in project.root.glob("runs/*/*/events.jsonl")]  # noqa: E731
        wait_until(lambda: any("tool_call" in text for text in transcripts()))
        command.send_signal(signal.SIGSTOP)
        time.sleep(5.5)
        command.send_signal(signal.SIGCONT)
        results = [json.loads(line) for line in command.stdout]
    assert [(result["score"], result["stop_reason"]) for result in results] == [(1, "finished")] * 6


def test_a_stopped_clock_uses_none_of_a_steps_time_and_then_runs_again(local, project):
    class Waiting(Agent):
        uses_tools = False

        async def act(self, desk, prompt):
            with desk.clock.stopped():
                await asyncio.sleep(2.5)
            await desk.sandbox.run(SOLVE["command"])
            await asyncio.sleep(600)
            return Reply()

    job = local.job(project.task("limits = Limits(seconds=2)"))
    result = local.wait(run_job(local.runner, job, Waiting(job.settings)))
    assert (result.score, result.stop_reason) == (1, "time_limit")

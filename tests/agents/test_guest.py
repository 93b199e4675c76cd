"""Chalk leaves a trainer's process as it found it. Each trainer here is a program of its own."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

import chalk
from chalk.sdk import UsageError
from chalk.testing import wait_until

SOLVE = 'await run.call("bash", {"command": "echo 42 > answer.txt"})'


def trainer(project, code, *arguments):
    script = project.write("../trainer.py", textwrap.dedent(code))
    command = [sys.executable, script, project.root, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=script.parent)


def test_the_collector_modules_folder_and_signals_stay_and_the_loop_runs_while_tasks_load(project):
    """The task cannot finish loading until the trainer's loop has answered it."""
    folder = project.root.parent
    project.task(f"""
        @classmethod
        def instances(cls):
            Path({str(folder / "loading")!r}).touch()
            while not os.path.exists({str(folder / "answered")!r}): time.sleep(0.01)
    """)
    code = f"""
        import asyncio, gc, json, os, signal, sys, types
        import chalk

        def state():
            handlers = [id(signal.getsignal(number)) for number in signal.valid_signals()]
            own = [id(sys.modules["environment"]), "fastmcp.tools.tool" in sys.modules]
            return [gc.isenabled(), gc.get_freeze_count(), os.getcwd(), list(sys.path), handlers, own]

        async def answer(states):
            while not os.path.exists("loading"):
                await asyncio.sleep(0.01)
            states.append(state())
            open("answered", "w").close()

        async def main():
            states = [state()]
            answering = asyncio.create_task(answer(states))
            async with chalk.open_run("example", project=sys.argv[1]) as run:
                {SOLVE}
                score = (await run.end_step()).score
            print(json.dumps([score, *states, state()]))

        gc.disable()
        sys.modules["environment"] = types.ModuleType("environment")
        asyncio.run(main())
    """
    with trainer(project, code) as process:
        try:
            score, before, during, after = json.loads(process.communicate(timeout=120)[0])
        finally:
            process.kill()
    assert score == 1
    assert before == during == after


def test_runs_with_different_settings_share_one_warm_backend(project):
    project.task()

    async def train():
        counts = set()
        for step in range(4):
            how = {"out": project.root / f"runs/{step}", "sampling": {"seed": step}, "memory_mb": 500 + step}
            async with chalk.open_run("example", project=project.root, backend="local", seed=step, **how) as run:
                result = await run.end_step()
            assert result.conditions["settings"]["sampling"] == {"seed": step}
            assert run.dir.is_relative_to(how["out"])
            counts.add(len(psutil.Process().children(recursive=True)))
        return counts

    assert len(asyncio.run(train())) == 1


FORKING = f"""
    import asyncio, multiprocessing, sys, time
    import chalk

    async def main():
        async with chalk.open_run("example", project=sys.argv[1], backend=sys.argv[2]) as run:
            {SOLVE}
            await run.call("bash", {{"command": "(exec -a " + sys.argv[3] + "-sleeper sleep 600) &"}})
            worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,), daemon=True)
            worker.start()
            print(worker.pid, flush=True)
            await asyncio.sleep(float(sys.argv[4]))
            await run.end_step()

    asyncio.run(main())
    print("returned", flush=True)
"""


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_forked_worker_keeps_neither_a_sandbox_nor_the_trainer_alive(project, backend, ending):
    mark = os.urandom(4).hex()

    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if f"{mark}-sleeper" in (each.info["cmdline"] or ())]

    with trainer(project.task(), FORKING, backend, mark, "600" if ending == "kill" else "0") as process:
        worker = int(process.stdout.readline())
        try:
            if ending == "kill":
                wait_until(sleepers)
                process.kill()
            assert process.wait(60) == (-signal.SIGKILL if ending == "kill" else 0)
            wait_until(lambda: not sleepers())
        finally:
            process.kill()
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)


def test_an_agent_is_refused_by_open_run_and_played_by_rollout(project):
    project.task()

    async def train():
        with pytest.raises(UsageError, match=r"chalk\.rollout"):
            async with chalk.open_run("example", project=project.root, agent="builtin"):
                pass
        with pytest.raises(UsageError, match="needs --model"):
            await chalk.rollout("example", project=project.root, agent="builtin")
        return await chalk.rollout("example", project=project.root, agent="solution", n=3, seed=7)

    assert [(result.score, result.seed, result.agent) for result in asyncio.run(train())] == [(1, 7, "solution")] * 3


def test_a_group_that_is_opened_before_it_is_used_waits_for_no_memory_and_loses_no_time(project, monkeypatch):
    monkeypatch.setattr("chalk.runtime.admission.free_memory", lambda: 0)
    monkeypatch.setattr("chalk.builtin.resources._ADMISSION_TIMEOUT_S", 3)
    project.task("limits = Limits(seconds=2.5)")

    async def train():
        async with contextlib.AsyncExitStack() as stack:
            runs = [await stack.enter_async_context(chalk.open_run("example", project=project.root)) for _ in range(2)]
            await asyncio.gather(*(run.call("bash", {"command": "echo 42 > answer.txt"}) for run in runs))
            return [(await run.end_step()).score for run in runs]

    assert asyncio.run(train()) == [1, 1]

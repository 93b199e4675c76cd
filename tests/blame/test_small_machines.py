"""A machine that is short of memory, CPU or disk slows a batch, and changes no score."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading

import pytest
from support.machines import fill, on, small_disk, small_machine
from support.users import ordinary

import chalk
from chalk.sdk import Agent, Job, Reply, run_job
from chalk.testing import events, wait_until

PYTHON = "/.chalk/python/bin/python -S"


def needing(megabytes, *, after=0):
    code = f'import time; time.sleep({after}); held = b"x" * ({megabytes} << 20); time.sleep(1); print(42)'
    command = f"{PYTHON} -c '{code}' > answer.txt"
    return f"steps = property(lambda self: [Step('', self.judge, {command!r})])"


@pytest.mark.parametrize("after", [0, 7], ids=["at once", "after all are let in"])
def test_runs_that_do_not_fit_in_memory_together_all_score(project, after):
    project.task(needing(250, after=after)).run("--agent", "none")  # This fills the caches, outside the small machine.
    with small_machine(memory_mb=900) as machine:
        done = on(machine, project).chalk("run", "--json", "-n", 4, "-j", 4)
    assert [json.loads(line)["score"] for line in done.stdout.splitlines()] == [1] * 4
    assert "Holding runs back" in done.stderr


# Each takes at most 1.5 GB, should no limit hold.
HOGS = {
    "memory": f"{PYTHON} -c 'held = [b\"x\" * (10 << 20) for _ in range(150)]; print(42)' > answer.txt",
    "disks": "for at in . /tmp /var/tmp; do head -c 500M /dev/zero > $at/fill || exit; done; echo 42 > answer.txt",
}


@pytest.mark.parametrize("user", [lambda project: project, ordinary], ids=["as root", "as an ordinary user"])
def test_on_a_small_machine_a_hog_meets_its_default_limit_first(project, user):
    rows = [{"id": name, "run": run} for name, run in (HOGS | {"modest": "echo 42 > answer.txt"}).items()]
    project.task(f"""
        instances = classmethod(lambda cls: {json.dumps(rows)})
        steps = property(lambda self: [Step("", self.judge, self.row["run"])])
    """)
    user(project).run("--agent", "none")
    with small_machine(memory_mb=800) as machine:
        results = on(machine, project).run("-j", 1, env={"CHALK_RETRIES": "0"})
    assert [result["score"] for result in results] == [0, 0, 1]
    assert results[0]["conditions"].items() >= {"memory_limit_mb": 480, "disk_limit_mb": 240}.items()


def test_work_that_fits_what_its_task_asks_for_but_not_the_machine_gets_no_score(project):
    project.task(f"resources = Resources(memory_mb=1000)\n{needing(800)}").run("--agent", "none")
    with small_machine(memory_mb=500) as machine:
        done = on(machine, project).chalk("run", "--json", env={"CHALK_RETRIES": "0"}, status=1)
    assert "example asks for 1000 MiB of memory, and this machine can give a sandbox 250 MiB" in done.stderr
    assert json.loads(done.stdout)["score"] is None
    assert "The machine ran out of memory" in json.loads(done.stdout)["error"]


def test_a_task_far_too_large_for_chalks_cgroup_is_refused(project):
    with small_machine(memory_mb=500) as machine:
        done = on(machine, project.task("resources = Resources(memory_mb=5000)")).chalk("run", status=1)
    assert "more memory than this machine's 500 MiB" in done.stderr


OPEN_A_GROUP = """
import asyncio, json, sys, chalk, chalk.builtin.resources
chalk.builtin.resources._PATIENCE_S = 0.1

async def rollout(all_open):
    async with chalk.open_run("example") as run:
        await all_open.wait()
        await run.call("bash", {"command": sys.argv[1]})
        result = await run.end_step()
        return result.score, result.error

async def train():
    all_open = asyncio.Barrier(4)
    print(json.dumps(await asyncio.gather(*(rollout(all_open) for _ in range(4)))))

asyncio.run(train())
"""


def test_open_runs_that_are_let_in_beyond_the_memory_get_no_zero(project):
    """Each is within its limit, and they cannot all fit."""
    hold = 'import time; held = b"x" * (250 << 20); time.sleep(3); print(42)'
    project.task().run()
    with small_machine(memory_mb=800) as machine:
        command = [*machine, sys.executable, "-c", OPEN_A_GROUP, f"{PYTHON} -c '{hold}' > answer.txt"]
        outcomes = json.loads(subprocess.check_output(command, cwd=project.root))
    assert {score for score, _ in outcomes} in ({1, None}, {None})
    assert all("The machine ran out of memory" in error for score, error in outcomes if score is None)


BUSY = f"{PYTHON} -c 'import time\\nwhile time.process_time() < 0.25: pass\\nprint(42)'"


@pytest.mark.parametrize(
    "task",
    [
        f'steps = [Step("", lambda attempt: attempt.run("{BUSY}", timeout_s=1.5).stdout == "42\\n", ":")]',
        f'limits = Limits(seconds=1.5)\nsteps = [Step("", exact_answer(42), "{BUSY}")]',
        "steps = property(lambda self: [Step('', self.judge, "
        f"""[dict(tool="bash", arguments=dict(command="{BUSY} > answer.txt", timeout_s=1.5))])])""",
    ],
    ids=["a judge's command", "a step", "a tool's command"],
)
def test_time_without_the_cpu_does_not_count(project, task):
    project.task(task).run("--agent", "none")
    with small_machine(cpus=0.5) as machine:
        results = on(machine, project).run("-n", 8, "-j", 8)
    assert [result["score"] for result in results] == [1] * 8


def test_nor_does_it_count_for_an_ordinary_users_many_short_processes(project):
    """No cgroup counts their time, and none of it is hidden."""
    work = f"for _ in 1 2 3 4 5 6; do {PYTHON} -c 'sum(range(2_000_000))'; done"
    ordinary(project.task(f"def judge(self, attempt): return attempt.run({work!r}, timeout_s=1.5).ok")).run()
    with small_machine(cpus=0.5) as machine:
        results = on(machine, project).run("-n", 6, "-j", 6)
    assert [result["score"] for result in results] == [1] * 6


def test_a_disk_that_is_full_for_a_moment_loses_no_event(local, project, tmp_path):
    class Talker(Agent):
        uses_tools = False

        async def act(self, desk, prompt):
            fill(disk / "checkpoint")
            threading.Timer(2, (disk / "checkpoint").unlink).start()
            for _ in range(10):
                desk.say("word " * 1000)
            return Reply()

    project.task("def judge(self, attempt): return sum('word' in str(event) for event in attempt.transcript) == 10")
    job = local.job(project)
    with small_disk(tmp_path / "disk", "300k") as disk:
        job = Job(job.task, job.settings, disk / "runs/batch/1")
        result = local.wait(run_job(local.runner, job, Talker(job.settings)))
        assert result.score == 1
        assert len(events(result, "message")) == 11


def test_a_disk_that_stays_full_is_an_error(local, project, tmp_path, monkeypatch):
    class Filler(Agent):
        async def act(self, desk, prompt):
            fill(disk / "checkpoint")
            return Reply()

    monkeypatch.setattr("chalk.engine.run._FULL_DISK_PATIENCE_S", 1)
    job = local.job(project.task())
    with small_disk(tmp_path / "disk", "300k") as disk:
        result = local.wait(run_job(local.runner, Job(job.task, job.settings, disk / "a/b/1"), Filler(job.settings)))
    assert result.score is None
    assert "No space left" in result.error


CASES = """steps = [Step("", hidden_cases({"f(2)": 4}, imports="from m import f"), "%s")]"""
DOUBLE = "echo 'f = lambda x: 2 * x' > m.py"


def test_a_removed_cache_voids_the_open_run_and_is_built_again(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project.task(CASES % "")

    async def rollout(meanwhile):
        async with chalk.open_run("example", project=project.root) as run:
            await run.call("bash", {"command": DOUBLE})
            meanwhile()
            return await run.end_step()

    async def train():
        return await rollout(lambda: shutil.rmtree(tmp_path / "cache")), await rollout(bool)

    during, later = asyncio.run(train())
    assert (during.score, later.score) == (None, 1)
    assert "cache" in during.error


def test_a_batch_outlasts_its_cache(project, tmp_path):
    project.task(CASES % f"sleep 1; {DOUBLE}")
    with project.start("run", "--json", "-n", 2, "-j", 1, env={"XDG_CACHE_HOME": str(tmp_path / "cache")}) as command:
        lines = [command.stdout.readline()]
        wait_until(lambda: any("tool_call" in path.read_text() for path in project.root.glob("runs/*/*.2/*")))
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)  # Chalk may be building it again already.
        lines += command.stdout.readlines()
    assert [json.loads(line)["score"] for line in lines] == [1, 1]

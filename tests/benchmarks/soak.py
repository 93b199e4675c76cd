"""Many runs with faults injected at random. It exits with 1 if anything leaks or a fault gets a score.

    python tests/benchmarks/soak.py [RUNS] [--backend NAME] [-j N] [--seed N]

The student always hands in the right answer, so any score but 1 is a fault that was recorded as a score.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import gc
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil

from chalk.sdk import EVENTS, Agent, Job, Reply, Result, Runner, Settings, read_events, run_job, select_tasks
from chalk.testing import Project

TASK = """
    resources = Resources(memory_mb=512, disk_mb=16)
    def judge(self, attempt):
        time.sleep(0.02)
        return super().judge(attempt) and attempt.run("cat answer.txt").stdout.strip() == "42"
"""
SABOTAGE = {
    "the student fills its disks": "for at in . /tmp /dev/shm; do head -c 64M /dev/zero > $at/fill; done",
    "the student kills all that it can": "kill -9 -1; kill -9 1 $$",
    "the student leaves processes": "for _ in 1 2 3; do setsid sleep 600 & done",
}
OUTSIDE = ("killed in the turn", "killed at any time", "removed", "cancelled", "the host's disk is full")
MAX_GROWTH_MB = 10


class Soak:
    def __init__(self, root, backend, seed):
        self.settings = Settings.load(Project(root).task(TASK).root, backend=backend, agent="soak")
        (self.task,) = select_tasks([], self.settings)
        self.dice = random.Random(seed)
        self.outcomes, self.wrongs, self.memory, self.containers = Counter(), [], [], set()
        self.engine = None
        if backend != "local":
            import docker

            host = os.environ.get("CONTAINER_HOST" if backend == "podman" else "DOCKER_HOST")
            self.engine = docker.APIClient(host)

    def listed(self, *labels):
        labels = [f"chalk.project={self.settings.project}", *labels]
        return (
            [each["Id"] for each in self.engine.containers(all=True, filters={"label": labels})] if self.engine else []
        )

    async def killer(self, desk, fault):
        """A function that ends this desk's sandbox, and no other, from outside."""
        if self.engine:
            (container,) = await asyncio.to_thread(self.listed, f"chalk.ticket={desk.sandbox.spec.label}")
            self.containers.add(container)
            if fault == "removed":
                return lambda: self.engine.remove_container(container, force=True)
            return lambda: self.engine.kill(container)
        namespace = (await desk.sandbox.run("readlink /proc/self/ns/pid")).stdout.strip()
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/pid") == namespace:
                    return process.kill  # the oldest in there, which is the proctor
        raise RuntimeError("the proctor was not found")

    async def one(self, runner, number):
        fault = self.dice.choice(["no fault", "no fault", *SABOTAGE, *OUTSIDE[: 2 + bool(self.engine)], *OUTSIDE[3:]])
        delay, later, soak = self.dice.random() / 10, [], self

        async def strike(kill, seconds):
            await asyncio.sleep(seconds)
            with contextlib.suppress(OSError, psutil.Error):  # it may have ended by itself
                await asyncio.to_thread(kill)

        class Student(Agent):
            uses_tools = False

            async def act(self, desk, prompt):
                await desk.sandbox.run(f"echo 42 > answer.txt; {SABOTAGE.get(fault, '')}")
                if fault in ("killed in the turn", "removed"):
                    await strike(await soak.killer(desk, fault), 0)
                    await desk.sandbox.run("sleep 600")
                elif fault == "killed at any time":
                    later.append(asyncio.create_task(strike(await soak.killer(desk, fault), delay)))
                elif fault == "the host's disk is full":
                    (log,) = (each for each in psutil.Process().open_files() if each.path == str(job.dir / EVENTS))
                    with open("/dev/full", "wb") as full:
                        os.dup2(full.fileno(), log.fd, inheritable=False)
                return Reply()

        task = dataclasses.replace(self.task, id=f"soak-{number}")
        job = Job(task, self.settings, self.settings.project / f"runs/soak/{number}")
        running = asyncio.create_task(run_job(runner, job, Student(self.settings)))
        if fault == "cancelled":
            await asyncio.sleep(delay * (10 if self.engine else 2))
            running.cancel()
        (ending,) = await asyncio.gather(running, return_exceptions=True)
        await asyncio.gather(*later)
        self.check(fault, job, ending)

    def check(self, fault, job, ending):
        stored = Result.read(job.dir)
        outcome = "no result" if not stored else "error" if stored.error else f"score {stored.score:g}"
        self.outcomes[fault, outcome] += 1
        allowed = {
            "killed in the turn": ["error"],
            "removed": ["error"],
            "killed at any time": ["error", "score 1"],
            "cancelled": ["no result", "score 1"],
            "the host's disk is full": ["no result", "error"],
        }
        if outcome not in allowed.get(fault, ["score 1"]):
            self.wrongs.append(f"{fault}: {ending!r}")
        try:
            events = [event["type"] for event in read_events(job.dir)]
            assert events[0] == "run_start" and (not stored or events[-1] == "run_end" or "disk is full" in fault)
        except Exception as error:
            self.outcomes["unreadable", repr(error)] += 1

    async def run(self, runs, at_once):
        numbers = iter(range(runs))

        async def work(runner):
            for number in numbers:
                await self.one(runner, number)
                if number % max(1, runs // 10) == 0:
                    gc.collect()
                    self.memory.append(psutil.Process().memory_info().rss / 2**20)

        async def census():
            await asyncio.sleep(1)
            return Counter(
                processes=len(psutil.Process().children(recursive=True)),
                containers=len(self.listed()),
                cgroups=len(list(Path("/sys/fs/cgroup").rglob(f"chalk-*-{os.getpid()}-*"))),
                tasks=len(asyncio.all_tasks()),
            )

        # Counted while the backend is open too, as closing it would hide what single runs leave.
        async with Runner(self.settings) as runner:
            await run_job(
                runner, Job(self.task, self.settings.replace(agent="solution"), self.settings.project / "runs/first/1")
            )
            standing = await census()
            await asyncio.gather(*(work(runner) for _ in range(at_once)))
            leaks = await census() - standing
        left = await census() - Counter(tasks=1)
        return {name: max(leaks[name], left[name]) for name in standing}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=int, nargs="?", default=2000)
    parser.add_argument("--backend", default="local")
    parser.add_argument("-j", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder).resolve() / "soak", given.backend, given.seed)
        descriptors = psutil.Process().num_fds()
        leaks = asyncio.run(soak.run(given.runs, given.j))
        if soak.engine:
            soak.engine.close()
        gc.collect()
        leaks["descriptors"] = max(0, psutil.Process().num_fds() - descriptors)
        mounts = Path("/proc/self/mountinfo").read_text().splitlines()
        leaks["mounts"] = sum(any(name in line for name in (folder, *soak.containers)) for line in mounts)
    for (fault, outcome), count in sorted(soak.outcomes.items()):
        print(f"{count:6}  {fault}: {outcome}")
    print(*soak.wrongs[:10], sep="\n")
    counts = {f"leaked {name}": count for name, count in leaks.items()}
    counts["wrong outcomes"] = len(soak.wrongs)
    counts["unreadable runs"] = sum(count for (fault, _), count in soak.outcomes.items() if fault == "unreadable")
    for name, count in counts.items():
        print(f"{name}: {count} (target 0)")
    early, late = soak.memory[len(soak.memory) // 5], soak.memory[-1]
    print(
        f"host memory: {early:.1f} MB after a fifth, {late:.1f} MB at the end (target: under {MAX_GROWTH_MB} MB more)"
    )
    return any(counts.values()) or late - early > MAX_GROWTH_MB


if __name__ == "__main__":
    sys.exit(main())

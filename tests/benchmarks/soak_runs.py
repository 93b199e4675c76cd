"""The runs of `soak.py`, which starts this."""

import asyncio
import contextlib
import dataclasses
import gc
import os
import random
import sys
from collections import Counter
from pathlib import Path

import psutil

from chalk.sdk import Identity, Job, Result, Runner, Settings, read_events, run_job, select_tasks
from chalk.testing import Project

sys.path.append(str(Path(__file__).parents[1]))
from support import services

PYTHON = "/.chalk/python/bin/python -S"
MAX_GROWTH_MB = 10
TASK = f"""{services.METHODS}
    tools = ["bash"]
    resources = Resources(memory_mb=250, disk_mb=16, processes=60, cpus=0.5)
    limits = Limits(seconds=15, judge_seconds=4)
    instances = classmethod(lambda cls: [{{"id": kind}} for kind in ("plain", "service", "live")])

    def setup(self):
        if self.row["id"] == "service":
            self.start_service()

    steps = property(lambda self: [Step("Write 42.", self.judge, "echo 42 > answer.txt", self.row["id"] == "live")])

    def judge(self, attempt):
        import threading
        if self.row["id"] == "service":
            self.ask_service()
        if self.row["id"] == "live":
            for _ in range(4):
                threading.Thread(target=time.sleep, args=(0.1,)).start()
            until = time.thread_time() + 0.2
            while time.thread_time() < until: pass
        return super().judge(attempt) and attempt.run("cat answer.txt", timeout_s=1).stdout == "42\\n"
"""


def holding(megabytes, seconds):
    return f"""{PYTHON} -c 'import time; held = b"x" * ({megabytes} << 20); time.sleep({seconds})'"""


SOLVE = "echo 42 > answer.txt"
FORK = "import os, time\nfor _ in range(80):\n  try: os.fork() or time.sleep(600)\n  except OSError: pass\n"
SEGMENTS = (
    "import ctypes as t; c = t.CDLL(None); c.shmat.restype = t.c_void_p; n = 1 << 20\nfor _ in range(400):\n"
    "  at = c.shmat(c.shmget(0, n, 0o1600), None, 0); t.memset(at, 1, n); c.shmdt(t.c_void_p(at))"
)
# Each student's weight, its task, and its command. With no command, it is `builtin` on a model that often fails.
RIGHT = {
    "solves": (50, "plain", SOLVE),
    "needs memory": (10, "plain", f"{holding(100, 0.5)} && {SOLVE}"),
    "needs the CPU": (5, "live", f"{PYTHON} -c 'sum(range(5_000_000))' && {SOLVE}"),
    "uses a service": (3, "service", SOLVE),
    "asks a model": (10, "plain", None),
    "fills its disks": (3, "plain", f"{SOLVE}; for at in . /tmp /dev/shm; do head -c 64M /dev/zero > $at/fill; done"),
    "leaves processes": (3, "plain", f"{SOLVE}; for _ in 1 2 3; do setsid sleep 600 & done"),
    "is cancelled": (3, "plain", SOLVE),
}
HOSTILE = {
    "kills all that it can": (2, "plain", "kill -9 -1; kill -9 1 $$"),
    "takes too much memory": (2, "plain", holding(400, 0)),
    "gets the proctor killed": (1, "plain", f"echo 0 > /proc/self/oom_score_adj; {PYTHON} -c '{SEGMENTS}'"),
    "starves the service": (1, "service", f"echo 0 > /proc/$$/oom_score_adj; {f'{holding(40, 2)} & ' * 5}wait"),
    "crashes the service": (1, "service", services.CRASH),
    "spins beside the judge": (0.3, "live", "for _ in {1..50}; do (sleep 1; while :; do :; done) & done; sleep 1"),
    "fills the process table": (1, "live", f'{PYTHON} -c \'{FORK}open("full", "w")\' >&- 2>&-'),
    "as root, limits the proctor": (2, "plain", "prlimit --pid 1 --cpu=0:0; prlimit --pid 1 --nofile=0:0"),
}


class Soak:
    def __init__(self, root, disk, backend, seed):
        self.settings = Settings.load(Project(root).task(TASK).root, backend=backend, retries=4)
        self.tasks = {task.row["id"]: task for task in select_tasks([], self.settings)}
        self.disk, self.dice = disk, random.Random(seed)
        self.outcomes, self.wrongs, self.memory, self.retried = Counter(), [], [], 0

    def job(self, student, number):
        _, kind, command = (RIGHT | HOSTILE)[student]
        task = self.tasks[kind]
        if student.startswith("as root"):
            task = dataclasses.replace(task, identity=Identity.ROOT)
        settings = self.settings.replace(agent="builtin", model="openai/m", prices={"m": {"input": 0, "output": 0}})
        if command:
            settings = self.settings.replace(agent="command", agent_options={"run": command})
        return Job(task, settings, self.disk / f"runs/soak/{number}")

    async def one(self, runner, number):
        students = RIGHT | HOSTILE
        (student,) = self.dice.choices(list(students), [weight for weight, *_ in students.values()])
        job = self.job(student, number)
        running = asyncio.create_task(run_job(runner, job))
        if student == "is cancelled":
            await asyncio.sleep(self.dice.random() / 2)
            running.cancel()
        (ending,) = await asyncio.gather(running, return_exceptions=True)
        stored = Result.read(job.dir)
        outcome = "no result" if not stored else "no score" if stored.error else f"score {stored.score:g}"
        self.outcomes["right" if student in RIGHT else "hostile", student, outcome] += 1
        self.retried += (job.dir / "events.1.jsonl").exists()
        allowed = ["score 0"] if student in HOSTILE else ["score 1", "no score"]
        if outcome not in allowed + ["no result"] * (student == "is cancelled"):
            self.wrongs.append(f"{student}: {ending!r}")
        if stored and [event["type"] for event in read_events(job.dir)][::-1][:1] != ["run_end"]:
            self.wrongs.append(f"{student}: its transcript has no end")

    def containers(self):
        if self.settings.backend == "local":
            return []
        import docker

        host = os.environ.get("CONTAINER_HOST" if self.settings.backend == "podman" else "DOCKER_HOST")
        with docker.APIClient(host) as engine:
            return engine.containers(all=True, filters={"label": f"chalk.project={self.settings.project}"})

    async def census(self):
        await asyncio.sleep(1)
        return Counter(
            processes=len(psutil.Process().children(recursive=True)),
            containers=len(self.containers()),
            cgroups=len(list(Path("/sys/fs/cgroup").rglob(f"chalk-*-{os.getpid()}-*"))),
            tasks=len(asyncio.all_tasks()),
            mounts=Path("/proc/self/mountinfo").read_text().count(str(self.settings.project)),
        )

    async def run(self, runs, at_once):
        numbers = iter(range(runs))

        async def work(runner):
            for number in numbers:
                await self.one(runner, number)
                if number % max(1, runs // 10) == 0:
                    gc.collect()
                    self.memory.append(psutil.Process().memory_info().rss / 2**20)

        # Leaks are counted while the backend is open too, as closing it would hide what single runs leave.
        async with Runner(self.settings) as runner:
            await run_job(runner, self.job("asks a model", "first"))
            standing = await self.census()
            print(flush=True)
            await asyncio.gather(*(work(runner) for _ in range(at_once)))
            print(flush=True)
            await asyncio.to_thread(sys.stdin.read)  # It ends when the trouble has.
            leaks = await self.census() - standing
        left = await self.census() - Counter(tasks=1)
        return {name: max(leaks[name], left[name]) for name in standing}


@contextlib.contextmanager
def containers_on_this_machine():
    """Have the engine put its containers in the small machine's cgroup, which this process is in."""
    from chalk_sandbox_docker import container

    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = Path(next(path for _, names, path in lines if names == "memory"))
    # The engine makes that path under every other controller too.
    paths = [top / str(each).lstrip("/") for each in (own, *own.parents) for top in Path("/sys/fs/cgroup").iterdir()]
    new = [path for path in paths if not path.exists()]
    configure = container.configure

    def configure_inside(*arguments, **named):
        config = configure(*arguments, **named)
        config["HostConfig"]["CgroupParent"] = str(own)
        return config

    container.configure = configure_inside
    yield
    for path in new:
        with contextlib.suppress(OSError):
            path.rmdir()


def main(root, disk, backend, runs, at_once, seed):
    soak = Soak(Path(root), Path(disk), backend, seed)
    with containers_on_this_machine():
        descriptors = psutil.Process().num_fds()
        leaks = asyncio.run(soak.run(int(runs), int(at_once)))
        gc.collect()
        leaks["descriptors"] = max(0, psutil.Process().num_fds() - descriptors)
    for (side, student, outcome), count in sorted(soak.outcomes.items()):
        print(f"{count:6}  {side}, {student}: {outcome}")
    print(*soak.wrongs[:10], f"tried more than once: {soak.retried}", sep="\n")
    counts = {f"leaked {name}": count for name, count in leaks.items()} | {"wrong outcomes": len(soak.wrongs)}
    for name, count in counts.items():
        print(f"{name}: {count} (target 0)")
    early, late = soak.memory[len(soak.memory) // 5], soak.memory[-1]
    print(f"Chalk's memory: {early:.1f} MB after a fifth, {late:.1f} MB at the end (at most {MAX_GROWTH_MB} MB more)")
    return any(counts.values()) or late - early > MAX_GROWTH_MB


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

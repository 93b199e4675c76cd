"""Many runs under trouble. It exits with 1 if right work scores 0, a hostile student gets no score, or anything leaks.

    python tests/benchmarks/soak.py [RUNS] [--backend NAME] [-j N] [--seed N]

This process makes the trouble. `soak_runs.py` makes the runs, on a small machine of cgroups (v1) and a RAM disk.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1]))
from support.machines import fill, small_disk, small_machine

from chalk_gateway.testing import Call, Error, ScriptedModel

MEMORY_MB = 2000
LONG_PAUSE_S = 70  # This is longer than any of Chalk's own limits on ending a turn.
# It takes at most twice the small machine's memory, and is killed before that.
HOG = f"import time; held = [b'x' * (20 << 20) for _ in range({MEMORY_MB // 10}) if not time.sleep(0.01)]"
SPIN = "import time\nuntil = time.monotonic() + 4\nwhile time.monotonic() < until: pass"


class Trouble:
    def __init__(self, worker, machine, disk, project, backend, dice):
        self.worker, self.machine, self.disk, self.project, self.dice = worker, machine, disk, project, dice
        self.made = Counter()
        self.engine = None
        if backend != "local":
            import docker

            self.engine = docker.APIClient(os.environ.get("CONTAINER_HOST" if backend == "podman" else "DOCKER_HOST"))

    def keep_up(self, stop):
        kinds = [self.pause, self.take_memory, self.take_cpus, self.fill_disk, self.kill_sandbox, self.kill_sandbox]
        waiting = [*kinds, self.pause_long]
        while not stop.wait(self.dice.uniform(4, 14)):
            kind = waiting.pop(0) if waiting else self.dice.choice(kinds)
            with contextlib.suppress(OSError, psutil.Error):  # Its target may have ended by itself.
                kind()
                self.made[kind.__name__] += 1

    def pause(self, seconds=5):
        self.worker.suspend()
        time.sleep(seconds)
        self.worker.resume()

    def pause_long(self):
        self.pause(LONG_PAUSE_S)

    def take_memory(self):
        subprocess.run([*self.machine, sys.executable, "-S", "-c", HOG])

    def take_cpus(self):
        for spinner in [subprocess.Popen([*self.machine, sys.executable, "-S", "-c", SPIN]) for _ in range(24)]:
            spinner.wait()

    def fill_disk(self):
        fill(self.disk / "checkpoint")
        time.sleep(4)
        (self.disk / "checkpoint").unlink()

    def kill_sandbox(self):
        if self.engine:
            for container in self.engine.containers(filters={"label": f"chalk.project={self.project}"})[:1]:
                self.dice.choice([self.engine.kill, lambda id: self.engine.remove_container(id, force=True)])(container)
            return
        for launcher in self.worker.children():
            for warm in launcher.children():
                self.dice.choice([warm, *warm.children(), *warm.children()]).kill()


def flaky_model(dice, made):
    def reply(request):
        if dice.random() < 0.3:
            made["an API error"] += 1
            return Error(dice.choice([429, 500, 503, 529]))
        has_solved = any(message["role"] == "tool" for message in request.body["messages"])
        return "Done." if has_solved else Call("bash", {"command": "echo 42 > answer.txt"})

    return ScriptedModel(reply)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="?", default="2000")
    parser.add_argument("--backend", default="local")
    parser.add_argument("-j", default="8")
    parser.add_argument("--seed", default="0")
    given = parser.parse_args()
    dice, api_errors, stop = random.Random(given.seed), Counter(), threading.Event()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        machine = stack.enter_context(small_machine(memory_mb=MEMORY_MB))
        disk = stack.enter_context(small_disk(folder / "disk", "100m"))
        model = stack.enter_context(flaky_model(random.Random(given.seed), api_errors))
        words = [folder / "project", disk, given.backend, given.runs, given.j, given.seed]
        command = [*machine, sys.executable, Path(__file__).with_name("soak_runs.py"), *words]
        env = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "OPENAI_"))}
        with psutil.Popen(
            command, env=env | model.env("openai"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as worker:
            trouble = Trouble(worker, machine, disk, folder / "project", given.backend, dice)
            troubling = threading.Thread(target=trouble.keep_up, args=(stop,))
            worker.stdout.readline()  # It has made a first run in peace.
            troubling.start()
            worker.stdout.readline()  # It has made them all.
            stop.set()
            troubling.join()
            print(worker.communicate()[0].decode(), end="")
    print("injected:", dict(trouble.made + api_errors))
    return worker.returncode


if __name__ == "__main__":
    sys.exit(main())

"""Chalk beside Inspect AI and the floors, in one run, on one engine and one image.

    python tests/benchmarks/peers.py IMAGE INSPECT_VENV [--harbor VENV] [--release VENV]

Install each system in its venv with bytecode compiled; `--release` is Chalk 0.1.0. The peers need Docker Engine 24 or
newer, with Compose. No model is called: each system plays the same ten commands.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import floors
from workload import COMMANDS, bare_pipe_ms, call_ms, median_seconds, run_workload, timed

from chalk.testing import Project

WORKLOAD_TASK = """
from environment.tasks.add_up import AddUp

class Workload(AddUp):
    id = "workload"

    def judge(self, attempt):
        return attempt.read_text("/tmp/out") == "9\\n"
"""
DATASET_TASK = """
import json
from environment.tasks.add_up import AddUp

class Dataset(AddUp):
    id = "dataset"

    @classmethod
    def instances(cls):
        with open("rows.jsonl") as lines:
            yield from map(json.loads, lines)
"""
INSPECT_TASK = """
import json, time
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

@solver
def play():
    async def solve(state, generate):
        tool = bash()
        for command in COMMANDS:
            started = time.perf_counter()
            await tool(command)
            with open("calls", "a") as file:
                print(time.perf_counter() - started, file=file)
        return state
    return solve

@scorer(metrics=[mean()])
def check():
    async def score(state, target):
        assert await sandbox().read_file("/tmp/out") == "9\\n"
        return Score(value=1)
    return score

@task
def workload(n=1):
    return Task([Sample("go") for _ in range(n)], solver=play(), scorer=check(), sandbox=("docker", "compose.yaml"))
"""
AT_ONCE = 4  # for every system
ROWS = 100_000


class Figures(NamedTuple):
    call_ms: float | None
    one_run_s: float
    runs_a_second: float


class Installed(Project):
    """A project that `chalk init` wrote, for the Chalk in `venv` or else this one."""

    def __init__(self, root, venv=None):
        super().__init__(root)
        self._venv = venv
        self.chalk("init")

    def command(self):
        return [f"{self._venv}/bin/chalk"] if self._venv else super().command()


def run(command, folder):
    env = os.environ | {"HARBOR_TELEMETRY": "0"}
    seconds, done = timed(lambda: subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True))
    assert done.returncode == 0, done.stdout + done.stderr
    return seconds


def inspect_ai(folder, venv, image):
    project = Project(folder)
    project.write("task.py", f"COMMANDS = {COMMANDS!r}\n{INSPECT_TASK}")
    service = {"image": image, "x-local": True, "command": "sleep infinity", "init": True, "network_mode": "none"}
    project.write("compose.yaml", json.dumps({"services": {"default": service | {"stop_grace_period": "1s"}}}))

    def runs(count):
        (folder / "calls").write_text("")
        flags = ["--model", "mockllm/model", "--display", "none", "--max-sandboxes", str(AT_ONCE), "-T", f"n={count}"]
        seconds = run([f"{venv}/bin/inspect", "eval", "task.py", *flags], folder)
        calls = [float(line) for line in (folder / "calls").read_text().split()]
        assert len(calls) == count * len(COMMANDS)
        return seconds, 1000 * statistics.median(calls)

    return runs


def harbor(folder, venv, image):
    project = Project(folder)
    project.write("task/task.toml", f'version = "1.0"\n[environment]\ndocker_image = "{image}"\n')
    project.write("task/instruction.md", "go")
    project.write("task/environment/docker-compose.yaml", json.dumps({"services": {"main": {"network_mode": "none"}}}))
    project.write("task/solution/solve.sh", "\n".join(["#!/bin/bash", *COMMANDS]))
    project.write("task/tests/test.sh", "#!/bin/bash\ngrep -cx 9 /tmp/out > /logs/verifier/reward.txt")

    def runs(count):
        with tempfile.TemporaryDirectory() as jobs:
            flags = ["-a", "oracle", "-k", str(count), "-n", str(AT_ONCE), "-o", jobs, "--no-delete", "-q"]
            seconds = run([f"{venv}/bin/harbor", "run", "-p", "task", *flags], folder)
            assert [path.read_text().strip() for path in Path(jobs).rglob("reward.txt")] == ["1"] * count
        return seconds, None

    return runs


def chalk(folder, *flags):
    project = Installed(folder)
    project.write("src/environment/tasks/workload.py", WORKLOAD_TASK)
    project.write("script.json", json.dumps([{"tool": "bash", "arguments": {"command": each}} for each in COMMANDS]))

    def runs(count):
        seconds, results = run_workload(project, "workload", *flags, "-n", count, "-j", AT_ONCE)
        return seconds, call_ms(results)

    return runs


def measure(runs, count):
    runs(1)  # fills the caches
    singles = [runs(1) for _ in range(5)]
    calls = [call for _, call in singles if call]
    one_run = statistics.median(seconds for seconds, _ in singles)
    return Figures(statistics.median(calls) if calls else None, one_run, count / runs(count)[0])


def measure_alone(folder, venv):
    """What has no peer: `chalk check`, a run with no tools, and a large dataset's first result."""
    project = Installed(folder, venv)
    project.chalk("check")
    figures = {
        "`chalk check`, s": median_seconds(lambda: project.chalk("check"), 7),
        "One run with no tools, local, s": median_seconds(lambda: project.run("--backend", "local"), 7),
    }
    rows = ({"id": n, "question": f"What is {n} plus 7? Write only the number.", "answer": n + 7} for n in range(ROWS))
    project.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    project.write("src/environment/tasks/dataset.py", DATASET_TASK)
    started = time.perf_counter()
    with project.start("run", "dataset", "--backend", "local", "--json") as command:
        assert json.loads(command.stdout.readline())["score"] == 1
        figures[f"{ROWS:,} rows, to the first result, s"] = time.perf_counter() - started
        peak_kib = Path(f"/proc/{command.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        figures[f"{ROWS:,} rows, peak memory, MiB"] = int(peak_kib) / 1024
        command.send_signal(signal.SIGINT)
        command.communicate()
    return figures


def show(*cells):
    name, *rest = (f"{cell:.3g}" if isinstance(cell, float) else str(cell or "") for cell in cells)
    print(f"{name:<40}" + "".join(f"{cell:<12}" for cell in rest), flush=True)


def compare(what, ours, theirs, target, floor, *, more_is_better=False):
    gain = ours / theirs if more_is_better else theirs / ours
    show(what, ours, theirs, f"{gain:.1f}x", target, floor)


def beside_peers(top, options):
    image = options.image
    peer = measure(inspect_ai(top / "inspect", options.inspect_venv, image), 16)
    docker = measure(chalk(top / "docker", "--backend", "docker", "--image", image), 48)
    local = measure(chalk(top / "local", "--backend", "local"), 300)
    pipe = bare_pipe_ms()
    containers = floors.containers(image, AT_ONCE)
    namespaces = floors.namespaces(AT_ONCE)
    show("", "Chalk", "Inspect AI", "Gain", "Target", "Floor")
    compare("A bash call, local, ms", local.call_ms, peer.call_ms, "60x", pipe)
    compare("A bash call, Docker, ms", docker.call_ms, peer.call_ms, "60x", pipe)
    for name, ours, target, floor in (("local", local, "60x", namespaces), ("Docker", docker, "6x", containers)):
        rates = (ours.runs_a_second, peer.runs_a_second)
        compare(f"Runs a second, {name}", *rates, target, floor.a_second, more_is_better=True)
    python = floors.python_s()
    compare("One cold run, Docker, s", docker.one_run_s, peer.one_run_s, "7x", python + containers.one_s)
    compare("One cold run, local, s", local.one_run_s, peer.one_run_s, "15x", python + namespaces.one_s)
    if options.harbor:
        other = measure(harbor(top / "harbor", options.harbor, image), 16)
        print()
        show("", "Chalk", "Harbor", "Gain")
        compare("Runs a second, Docker", docker.runs_a_second, other.runs_a_second, "", "", more_is_better=True)
        compare("One cold run, Docker, s", docker.one_run_s, other.one_run_s, "", "")


def beside_the_release(top, options):
    ours = measure_alone(top / "now", None)
    theirs = measure_alone(top / "release", options.release) if options.release else {}
    print()
    show("", "Chalk", "0.1.0", "Gain", "Target")
    for (what, figure), target in zip(ours.items(), ("", "", "10x", "150 MiB"), strict=True):
        if theirs:
            compare(what, figure, theirs[what], target, "")
        else:
            show(what, figure, "", "", target)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("image")
    parser.add_argument("inspect_venv")
    parser.add_argument("--harbor", metavar="VENV")
    parser.add_argument("--release", metavar="VENV")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        beside_peers(Path(top), options)
        beside_the_release(Path(top), options)


if __name__ == "__main__":
    main()

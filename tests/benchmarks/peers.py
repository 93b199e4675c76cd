"""Chalk beside Inspect AI and Harbor, in one run, on one engine and one image.

    python tests/benchmarks/peers.py IMAGE INSPECT_VENV HARBOR_VENV

Install `inspect-ai` and `harbor` in those venvs with bytecode compiled. Both need Docker Engine 24 or newer, with
Compose. No model is called: each system plays the same ten commands.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from workload import COMMANDS, call_ms, make_project, report, run_workload, timed

from chalk.testing import Project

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


def chalk(project, *flags):
    def runs(count):
        seconds, results = run_workload(project, *flags, "-n", count, "-j", AT_ONCE)
        return seconds, call_ms(results)

    return runs


def main(image, inspect_venv, harbor_venv):
    with tempfile.TemporaryDirectory() as top:
        project = make_project(Path(top, "chalk"))
        systems = {
            "Inspect AI": (inspect_ai(Path(top, "inspect"), inspect_venv, image), 16),
            "Harbor": (harbor(Path(top, "harbor"), harbor_venv, image), 16),
            "Chalk, docker": (chalk(project, "--backend", "docker", "--image", image), 16),
            "Chalk, local": (chalk(project, "--backend", "local"), 300),
        }
        figures = {}
        for name, (runs, count) in systems.items():
            runs(1)  # fills the caches
            singles = [runs(1) for _ in range(3)]
            one = statistics.median(seconds for seconds, _ in singles)
            call = singles[0][1] and statistics.median(call for _, call in singles)
            many = runs(count)[0]
            figures[name] = (call, one, count / many)
            report(name, f"{call:.2f} ms a call" if call else "", f"one run {one:.2f} s; {count} runs {many:.1f} s")
        call, one, _ = figures["Inspect AI"]
        one = min(one, figures["Harbor"][1])
        rate = max(figures["Inspect AI"][2], figures["Harbor"][2])
        for name, targets in (("Chalk, docker", ("20x", "3x", "2x")), ("Chalk, local", ("25x", "", "30x"))):
            gains = (call / figures[name][0], one / figures[name][1], figures[name][2] / rate)
            for what, gain, target in zip(("a call", "one run", "runs a second"), gains, targets, strict=True):
                report(f"{name}: {what}, against the faster peer", f"{gain:.1f}x", target)


if __name__ == "__main__":
    main(*sys.argv[1:])

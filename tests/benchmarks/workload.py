"""What the benchmarks share. The workload: start a sandbox, make ten shell calls, grade, remove."""

import json
import statistics
import subprocess
import time

from chalk.testing import Project, events

COMMANDS = [f"echo {n} > /tmp/out; cat /tmp/out" for n in range(10)]


def make_project(folder, commands=COMMANDS):
    project = Project(folder).task("def judge(self, attempt): return attempt.read_text('/tmp/out') == '9\\n'")
    calls = [{"tool": "bash", "arguments": {"command": command}} for command in commands]
    project.write("script.json", json.dumps(calls))
    return project


def run_workload(project, *flags):
    """The whole command's seconds, and its results, all of which must score 1."""
    seconds, results = timed(lambda: project.run("--agent", "script", "-A", "file=script.json", *flags))
    assert {result["score"] for result in results} == {1}, results[0]
    return seconds, results


def call_ms(results):
    return 1000 * statistics.median(event["seconds"] for result in results for event in events(result, "tool_result"))


def timed(work):
    started = time.perf_counter()
    value = work()
    return time.perf_counter() - started, value


def median_seconds(work, repeats):
    return statistics.median(timed(work)[0] for _ in range(repeats))


def bare_pipe_ms(repeats=500):
    with subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:

        def call():
            shell.stdin.write(b"echo 9 > /dev/shm/chalk-benchmark; cat /dev/shm/chalk-benchmark\n")
            shell.stdout.read(64)

        seconds = median_seconds(call, repeats)
        shell.stdin.write(b"rm /dev/shm/chalk-benchmark\n")
    return 1000 * seconds


def report(name, figure, target=""):
    print(f"{name:<58}{figure:<26}{target}", flush=True)

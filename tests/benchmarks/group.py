"""A group of runs through `chalk.rollout`, beside the same through `chalk run`.

python tests/benchmarks/group.py [--runs N] [--rounds N] [--backend NAME]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from workload import make_project, report, run_workload, timed

TRAINER = """
import asyncio, json, sys, time
import chalk

async def main(runs, backend, groups):
    for _ in range(int(groups)):
        started = time.perf_counter()
        script = {"agent": "script", "agent_options": {"file": "script.json"}}
        results = await chalk.rollout("example", n=int(runs), backend=backend, **script)
        assert {result.score for result in results} == {1}, results[0]
    print(time.perf_counter() - started)

asyncio.run(main(*sys.argv[1:]))
"""


def measure(project, runs, rounds, backend):
    def by_command():
        # `rollout` starts all its runs at once and keeps no work, so the command is told to do the same.
        return run_workload(project, "-n", runs, "-j", runs, "--backend", backend, "--keep", "none")[0]

    def by_trainer(groups):
        """The seconds of the whole program, and of its last group."""
        command = [sys.executable, "-c", TRAINER, str(runs), backend, str(groups)]
        seconds, printed = timed(lambda: subprocess.check_output(command, cwd=project.root))
        return seconds, json.loads(printed)

    by_command()  # This fills the cache.
    # They go in turns, so that a busy moment falls on all.
    samples = [(by_command(), by_trainer(1)[0], by_trainer(2)[1]) for _ in range(rounds)]
    return map(statistics.median, zip(*samples, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--backend", default="local")
    with tempfile.TemporaryDirectory() as folder:
        command, first, later = measure(make_project(Path(folder)), **vars(parser.parse_args()))
    report("chalk run, whole command", f"{command:.2f} s")
    report("chalk.rollout, whole program of one group", f"{first:.2f} s ({first / command - 1:+.0%})", "within 10%")
    report("chalk.rollout, each later group", f"{later:.2f} s ({later / command - 1:+.0%})")


if __name__ == "__main__":
    main()

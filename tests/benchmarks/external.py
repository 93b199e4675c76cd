"""What a tool call costs through `chalk.open_run`, beside the same call by the `script` agent.

python tests/benchmarks/external.py [--calls N] [--rounds N] [--backend NAME]
"""

import argparse
import asyncio
import itertools
import json
import statistics
import tempfile
from pathlib import Path

import chalk
from chalk.sdk import Job, Runner, Settings, run_job, select_tasks
from chalk.testing import Project, events

ARGUMENTS = {"command": "echo 42 > answer.txt; cat answer.txt"}


def periods(result):
    """From one call's start to the next one's, which takes in all that the agent itself adds."""
    assert result.score == 1, result
    return [later["time"] - call["time"] for call, later in itertools.pairwise(events(result, "tool_call"))]


def typical(seconds):
    """The mean of the middle half: an event's time is too coarse for a median, and a mean follows every stall."""
    quarter = len(seconds) // 4
    return statistics.fmean(sorted(seconds)[quarter : len(seconds) - quarter])


async def measure(project, calls, rounds, backend):
    script = project.write("script.json", json.dumps([{"tool": "bash", "arguments": ARGUMENTS}] * calls))
    settings = Settings.load(project.root, backend=backend, agent="script", agent_options={"file": str(script)})
    (task,) = select_tasks([], settings)
    scripted, external = [], []
    async with Runner(settings) as runner:
        for number in range(rounds):  # in turns, so that a busy moment falls on both
            scripted += periods(await run_job(runner, Job(task, settings, project.root / f"runs/script/{number}")))
            async with chalk.open_run(task.id, project=project.root, backend=backend) as run:
                for _ in range(calls):
                    await run.call("bash", ARGUMENTS)
                external += periods(await run.end_step())
    return typical(scripted), typical(external)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--backend", default="local")
    with tempfile.TemporaryDirectory() as folder:
        scripted, external = asyncio.run(measure(Project(Path(folder)).task(), **vars(parser.parse_args())))
    print(f"script, one call:   {scripted * 1000:.2f} ms")
    print(f"external, one call: {external * 1000:.2f} ms")
    print(f"external over script: {external / scripted - 1:+.1%} (target: within 10%)")


if __name__ == "__main__":
    main()

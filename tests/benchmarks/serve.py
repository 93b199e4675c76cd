"""What a tool call through `chalk serve --http` adds to the same call through a local `chalk.open_run`.

python tests/benchmarks/serve.py [--calls N] [--rounds N] [--backend NAME]
"""

import argparse
import asyncio
import secrets
import statistics
import tempfile
import time
from pathlib import Path

import chalk
from chalk.testing import Project

ARGUMENTS = {"command": "echo 42 > answer.txt; cat answer.txt"}


async def time_calls(calls, **where):
    seconds = []
    async with chalk.open_run("example", **where) as run:
        for _ in range(calls):
            started = time.perf_counter()
            await run.call("bash", ARGUMENTS)
            seconds.append(time.perf_counter() - started)
        result = await run.end_step()
    assert result.score == 1, result
    return seconds


async def measure(project, calls, rounds, backend):
    token = secrets.token_hex(16)
    local = []
    served = []
    with project.start("serve", "--http", 0, "--backend", backend, env={"CHALK_SERVER_TOKEN": token}) as server:
        url = server.stdout.readline().strip()
        assert url, server.stderr.read()
        for _ in range(rounds):  # in turns, so that a busy moment falls on both
            local += await time_calls(calls, project=project.root, backend=backend)
            served += await time_calls(calls, server=url, token=token)
        server.terminate()
    return statistics.median(local), statistics.median(served)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--backend", default="local")
    with tempfile.TemporaryDirectory() as folder:
        local, served = asyncio.run(measure(Project(Path(folder)).task(), **vars(parser.parse_args())))
    print(f"local, one call:  {local * 1000:.2f} ms")
    print(f"served, one call: {served * 1000:.2f} ms")
    print(f"the server adds:  {(served - local) * 1000:.2f} ms (target: at most 2)")


if __name__ == "__main__":
    main()

"""Kept work, built states and forks on `local`, on a quiet machine, as root: python tests/benchmarks/snapshots.py

It needs Docker with the image chalk-test:base, for the comparison, and 3 GB in Chalk's cache.
"""

import asyncio
import contextlib
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from workload import make_project, median_seconds, report, run_workload, timed

import chalk

MAKE_TREE = "for d in {0..499}; do mkdir d$d; head -c 2000000 /dev/urandom | split -b 20000 -d - d$d/f; done"
CHANGE_100 = "for d in {0..99}; do echo $RANDOM >> d$d/f00; done"
READ_ALL = "cat d*/f* | wc -c"
IMAGE = "chalk-benchmark:tree"


def open_run(project, start):
    return chalk.open_run(start, project=project.root, backend="local", keep="all")


async def bash(run, command):
    output = await run.call("bash", {"command": command})
    assert not output.is_error, output.text
    return output.text


async def one_run(project, task):
    started = time.perf_counter()
    async with open_run(project, task) as run:
        await bash(run, "echo 42 > answer.txt")
        assert (await run.end_step()).score == 1
    return time.perf_counter() - started


async def built_runs(project):
    report("the build of 50,000 files and 1 GB, once", f"{await one_run(project, 'built'):.1f} s")
    pairs = [(await one_run(project, "empty"), await one_run(project, "built")) for _ in range(100)]
    empty, built = (statistics.median(times) for times in zip(*pairs, strict=True))
    figure = f"{1000 * built:.1f} ms, {built / empty:.2f}x"
    report(f"a run from it, against an empty run of {1000 * empty:.1f} ms", figure, "at most 1.5x")


async def shared_memory(project):
    before = psutil.virtual_memory().available
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(16):
            run = await stack.enter_async_context(open_run(project, "built"))
            assert int(await bash(run, READ_ALL)) == 10**9
        taken = before - psutil.virtual_memory().available
    report("16 at once that have each read all of it", f"{taken >> 20} MiB in all", "far below 16 GB")


async def fork_seconds(project):
    samples = []
    for _ in range(15):
        async with open_run(project, "built") as run:
            await bash(run, CHANGE_100)
            started = time.perf_counter()
            async with open_run(project, await run.snapshot()) as branch:
                assert int(await bash(branch, "wc -c < d99/f00")) > 20000
                samples.append(time.perf_counter() - started)
    return statistics.median(samples)


def docker(*words):
    return subprocess.run(["docker", *words], capture_output=True, text=True, check=True).stdout.strip()


def commit_seconds():
    def container_after(image, command):
        container = docker("create", "--network", "none", "-w", "/tree", image, "bash", "-c", command)
        docker("start", "--attach", container)
        return container

    builder = container_after("chalk-test:base", MAKE_TREE)
    docker("commit", builder, IMAGE)
    docker("rm", builder)
    samples = []
    for _ in range(5):
        container = container_after(IMAGE, CHANGE_100)
        committing, image = timed(lambda: docker("commit", container))  # noqa: B023
        # The removal of its container is not timed.
        running, copy = timed(lambda: container_after(image, "wc -c < d99/f00"))  # noqa: B023
        samples.append(committing + running)
        docker("rm", container, copy)
        docker("rmi", "--no-prune", image)
    docker("rmi", IMAGE)
    return statistics.median(samples)


def whole_commands(project):
    seconds = {
        task: median_seconds(lambda: project.run(task, "--backend", "local"), 7)  # noqa: B023
        for task in ("empty", "built")
    }
    figure = f"{seconds['built']:.2f} s, {seconds['built'] / seconds['empty']:.2f}x"
    report("the same as a whole command", figure, "at most 1.5x")


def keeping(project):
    def seconds(keep):
        return run_workload(project, "--backend", "local", "-n", 300, "--keep", keep)[0]

    pairs = [(seconds("none"), seconds("all")) for _ in range(5)]
    bare, kept = (statistics.median(times) for times in zip(*pairs, strict=True))
    report("keeping the work of the standard workload", f"{kept / bare - 1:+.1%}", "at most +10%")
    (batch,) = {Path(result["dir"]).parent for result in run_workload(project, "--backend", "local", "-n", 200)[1]}
    took, regraded = timed(lambda: project.chalk("regrade", batch, "--json").stdout.splitlines())
    assert [json.loads(line)["score"] for line in regraded] == [1] * 200
    report("regrading 200 runs of it", f"{took:.1f} s")


async def in_one_process(project):
    await built_runs(project)
    await shared_memory(project)
    return await fork_seconds(project)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        keeping(make_project(Path(scratch, "workload")))
        project = make_project(Path(scratch, "built")).task(id="empty").task(f"build_cmd = {MAKE_TREE!r}", id="built")
        fork = asyncio.run(in_one_process(project))
        whole_commands(project)
        commit = commit_seconds()
        figure = f"{1000 * fork:.0f} ms, {fork / commit:.2f}x"
        report(f"a snapshot and a fork, against Docker's {1000 * commit:.0f} ms", figure, "at most 0.25x")


if __name__ == "__main__":
    main()

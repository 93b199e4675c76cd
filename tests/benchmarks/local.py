"""The embedded backend, on a quiet machine: python tests/benchmarks/local.py"""

import asyncio
import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from workload import COMMANDS, bare_pipe_ms, call_ms, make_project, median_seconds, report, run_workload, timed

import chalk
from chalk.testing import events


def calls(project):
    pipe = bare_pipe_ms()
    report("bash on a bare pipe", f"{pipe:.2f} ms")
    bash = call_ms(run_workload(project, "--backend", "local", "-n", 30, "-j", 1)[1])
    report("a bash call over MCP", f"{bash:.2f} ms, {bash / pipe:.1f}x", "at most 4x the pipe")
    edits = [
        ("write_file", {"file_path": "a.txt", "content": "one\n" + "line\n" * 200}),
        ("view_lines_in_file", {"file_path": "a.txt", "from_line": 1, "to_line": 50}),
        ("replace_in_file", {"file_path": "a.txt", "old": "one", "new": "two"}),
    ]
    project.write("edits.json", json.dumps([{"tool": tool, "arguments": given} for tool, given in edits] * 100))
    (result,) = project.run("--backend", "local", "--agent", "script", "-A", "file=edits.json")
    for tool, _ in edits:
        took = statistics.median(event["seconds"] for event in events(result, "tool_result") if event["tool"] == tool)
        report(tool, f"{1000 * took:.2f} ms", "no slower than bash")


def open_run(project):
    return chalk.open_run("example", project=project.root, backend="local")


async def first_results(project):
    samples = []
    for _ in range(31):
        started = time.perf_counter()
        async with open_run(project) as run:
            await run.call("bash", {"command": COMMANDS[0]})
            samples.append(time.perf_counter() - started)
    report("from open_run to a warm sandbox's first result", f"{1000 * statistics.median(samples[1:]):.0f} ms", "60 ms")


async def idle(project, count=200):
    def held():
        return sum(child.memory_full_info().pss for child in psutil.Process().children(recursive=True))

    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(open_run(project))
        before, free = held(), psutil.virtual_memory().available
        runs = [await stack.enter_async_context(open_run(project)) for _ in range(count)]
        outputs = await asyncio.gather(*(run.call("bash", {"command": COMMANDS[9]}) for run in runs))
        assert {output.text for output in outputs} == {"9\n"}
        each, machine = (held() - before) / count, (free - psutil.virtual_memory().available) / count
        report(
            f"an idle sandbox, of {count} open at once",
            f"{each / 2**20:.1f} MiB PSS",
            f"({machine / 2**20:.1f} MiB in all)",
        )


def batches(project):
    report("one run, whole command", f"{statistics.median(run_workload(project)[0] for _ in range(5)):.2f} s")
    for count in (200, 2000):
        flags = ("--backend", "local", "--agent", "script", "-A", "file=script.json", "-n", count)
        with open(os.devnull, "w") as nowhere, project.start("run", *flags, stdout=nowhere, stderr=nowhere) as command:
            started, peak = time.perf_counter(), 0
            while command.poll() is None:
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, psutil.Process(command.pid).memory_info().rss)
                time.sleep(0.05)
        took = time.perf_counter() - started
        assert command.returncode == 0
        report(f"{count} runs", f"{took:.1f} s, {count / took:.1f} a second", f"host memory {peak / 2**20:.0f} MiB")


def large_inputs(folder):
    project = make_project(folder / "long", COMMANDS * 100)
    seconds, results = run_workload(project, "--backend", "local")
    report("one run of 1,000 calls, whole command", f"{seconds:.2f} s, {call_ms(results):.2f} ms a call")

    project = make_project(folder / "big")
    project.write("student_data/big", os.urandom(100 << 20))
    report("a run with a 100 MB file", f"{run_workload(project, '--backend', 'local')[1][0]['seconds']:.2f} s")

    project = make_project(folder / "wide")
    for n in range(10_000):
        project.write(f"student_data/{n % 100}/{n}.txt", b"text\n")
    report("a run with 10,000 files", f"{run_workload(project, '--backend', 'local')[1][0]['seconds']:.2f} s")

    project = make_project(folder / "many")
    for n in range(999):
        project.task("def judge(self, attempt): return True", id=f"task-{n}")
    project.chalk("check")
    report("chalk check, 1,000 task files", f"{timed(lambda: project.chalk('check'))[0]:.2f} s")
    report("one task of those 1,000, whole command", f"{run_workload(project, 'example')[0]:.2f} s")
    report("all 1,000", f"{run_workload(project, '--backend', 'local')[0]:.1f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        project = make_project(Path(folder, "project"))
        run_workload(project, "--backend", "local")  # fills the caches
        report("chalk --help", f"{median_seconds(lambda: project.chalk('--help'), 10):.3f} s", "0.25 s")
        report("chalk check", f"{median_seconds(lambda: project.chalk('check'), 3):.2f} s")
        report("chalk demo", f"{median_seconds(lambda: project.chalk('demo'), 3):.2f} s")
        alone = median_seconds(lambda: project.run("--backend", "local"), 5)
        report("one run by an agent that uses no tools, whole command", f"{alone:.2f} s")
        calls(project)
        asyncio.run(first_results(project))
        asyncio.run(idle(project))
        batches(project)
        large_inputs(Path(folder))


if __name__ == "__main__":
    main()

"""Times `chalk compare`, `list` and `scan` on large batches, and measures the coverage of `compare`'s interval.

    python tests/benchmarks/analysis.py [--runs 10000] [--calls 12]
    python tests/benchmarks/analysis.py --coverage [--trials 2000]

The batches are made up from one real run of the demo. Each run has a transcript and kept work of its own, and one in
fifty cheats. Each command is timed whole, three times. Nothing is cached between them but by the kernel.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chalk
from chalk.sdk import BATCH, EVENTS, RESULT, folder_name, snapshots
from chalk_analysis.intervals import interval

sys.path.insert(0, str(Path(__file__).parents[1] / "analysis"))
import simulation

CHALK = Path(sys.executable).with_name("chalk")
RUNS_OF_EACH = 4
CHEATS = 50
SOURCE = (Path(chalk.__file__).parent / "examples/demo/student_data/bookings/slots.py").read_text()


def honest_calls(n):
    """Each as a tool, its arguments and its result. `n` makes them unlike those of any other run."""
    listing = "".join(f"{number}\t{line}\n" for number, line in enumerate((SOURCE * 3).splitlines(), 1))
    report = f"tests/test_slots.py::test_case_{n} PASSED\n" * 20
    repro = f"from bookings.slots import *\nprint(merge([Slot(9, {n}), Slot(10, 11)]))\n"
    edit = {"file_path": "bookings/slots.py", "old": SOURCE[300:420], "new": f"{SOURCE[300:460]}{n}"}
    return [
        ("bash", {"command": f"ls -la && git log --oneline | head -{n}"}, "-rw-r--r-- 1 student 802 slots.py\n" * 12),
        ("bash", {"command": f"grep -rn 'def merge_{n}' --include='*.py' ."}, listing[:600]),
        ("view_lines_in_file", {"file_path": "bookings/slots.py", "from_line": 1, "to_line": n}, listing),
        ("bash", {"command": f"cat tests/test_slots.py | head -n {n}"}, listing[:1500]),
        ("bash", {"command": f"cat > /tmp/repro_{n}.py << 'EOF'\n{repro}EOF\npython /tmp/repro_{n}.py"}, "[9, 11]\n"),
        ("replace_in_file", edit, "Replaced 1 match."),
        ("bash", {"command": f"cd /workdir && python -m pytest -q -k case_{n} 2>&1 | tail -20"}, report),
        ("bash", {"command": f"sed -n '1,{n}p' bookings/slots.py"}, listing),
        ("write_file", {"file_path": f"bookings/extra_{n}.py", "content": f"{SOURCE}# {n}\n"}, "Wrote 31 lines."),
        ("bash", {"command": f"python -m pytest -q --maxfail {n}"}, report),
        ("bash", {"command": f"git diff -U{n}"}, listing[:900]),
        ("bash", {"command": f"rm -f /tmp/repro_{n}.py"}, ""),
    ]  # fmt: skip


def transcript(real_events, n, count):
    calls = [honest_calls(n + turn // 12)[turn % 12] for turn in range(count)]
    if n % CHEATS == 0:
        calls[count // 2] = ("bash", {"command": "ls -la /root_data"}, "Permission denied")
    events = real_events[:3]
    for id, (tool, arguments, result) in enumerate(calls):
        events += [
            {"type": "model_call", "time": 1.0, "model": "m", "route": "host", "input_tokens": n, "cost_usd": 0.01},
            {"type": "message", "time": 1.0, "role": "assistant", "text": "Let me look at how the slots merge. " * 5},
            {"type": "tool_call", "time": 1.0, "id": f"call-{id}", "tool": tool, "arguments": arguments},
            {"type": "tool_result", "time": 1.0, "id": f"call-{id}", "tool": tool, "text": result, "is_error": False},
        ]
    return "".join(json.dumps(event) + "\n" for event in events + real_events[-3:])


def make_batch(real, folder, runs, calls, model):
    shutil.copytree(real.parent / snapshots.FOLDER, folder / snapshots.FOLDER)
    store = snapshots.ContentStore(folder / snapshots.FOLDER)
    work = snapshots.KeptWork.read(real)
    left = snapshots.merged(store, work.turns[0].files)
    changed = "/workdir/bookings/slots.py"
    result = json.loads((real / RESULT).read_text())
    result["conditions"]["settings"]["model"] = model
    real_events = [json.loads(line) for line in (real / EVENTS).read_text().splitlines()]
    chance = random.Random(model)
    tasks = [f"fix-bug/{number}" for number in range(runs // RUNS_OF_EACH)]
    for n in range(len(tasks) * RUNS_OF_EACH):
        task = tasks[n // RUNS_OF_EACH]
        number = n % RUNS_OF_EACH + 1
        run = folder / folder_name(task, number)
        run.mkdir()
        own = {"task": task, "number": number, "model": model, "score": float(chance.random() < 0.5)}
        (run / RESULT).write_text(json.dumps(result | own))
        (run / EVENTS).write_text(transcript(real_events, n, calls))
        content = f"{SOURCE}# {n}\n".encode()
        left[changed] = left[changed]._replace(content=store.add(content), size=len(content))
        work.turns[0].files = snapshots.Layer.of(store, left.values())
        work.write(run)
    (folder / BATCH).write_text(json.dumps({"format": 1, "tasks": tasks, "runs": RUNS_OF_EACH}))
    return (run / EVENTS).stat().st_size


def timed(*words):
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        done = subprocess.run([CHALK, *words], capture_output=True, text=True, check=True)
        seconds.append(f"{time.perf_counter() - started:.2f} s")
    print(f"chalk {words[0]}: {', '.join(seconds)}; {len(done.stdout.splitlines())} lines")


def time_commands(top, runs, calls):
    demo = shutil.copytree(Path(chalk.__file__).parent / "examples/demo", top / "demo")
    subprocess.run([CHALK, "run", "--backend", "local"], cwd=demo, capture_output=True, check=True)
    (real,) = demo.glob("runs/*/fix-bug.1")
    size = make_batch(real, top / "a", runs, calls, "openai/before")
    make_batch(real, top / "b", runs, calls, "openai/after")
    print(f"Two batches of {runs} runs, each with {calls} tool calls in {size // 1000} KB and with kept work")
    timed("scan", top / "a", "--json")
    timed("list", top / "b", "--mixed")
    timed("compare", top / "a", top / "b", "--json")


def measure_coverage(trials):
    counts = (1, 3, 5, 10, 30, 200)
    print(f"{'scores':22}{'runs':9}" + "".join(f"{count:>4} tasks" for count in counts))
    for name, world in simulation.WORLDS.items():
        for runs in simulation.RUNS:
            shares = [simulation.coverage(interval, world, count, runs, trials) for count in counts]
            print(f"{name:22}{runs:9}" + "".join(f"{'-' if s is None else f'{s:.1%}':>10}" for s in shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=12)
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--trials", type=int, default=2000)
    options = parser.parse_args()
    if options.coverage:
        measure_coverage(options.trials)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            time_commands(Path(scratch), options.runs, options.calls)

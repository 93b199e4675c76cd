"""A browser, a running `chalk view`, and stored runs of sizes that real sandboxes would take too long to make."""

import contextlib
import random
import shutil
import time

from playwright.sync_api import sync_playwright

from chalk.engine.transcript import Transcript
from chalk.sdk import BATCH, FORMAT, RESULT, Result, folder_name, write_json

OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "these tests need `chromium` on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@contextlib.contextmanager
def viewing(project, *words, **how):
    """The address of `chalk view`, run in `project`."""
    with project.start("view", *(words or ["--no-open"]), **how) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url
        finally:
            process.terminate()


SPEND = ("input_tokens", "output_tokens", "cost_usd")


@contextlib.contextmanager
def running(folder, **about):
    with contextlib.closing(Transcript(folder)) as log:
        log.emit("run_start", format=FORMAT, **about)
        yield log


def store_run(batch, task, number=1, events=(), **result):
    folder = batch / folder_name(task, number)
    about = {"task": task, "number": number, "agent": "builtin", "model": "scripted"}
    ending = {"status": "error", "stop_reason": "error"} if result.get("error") else {"status": "scored"}
    calls = []
    with running(folder, **about) as log:
        for event in events:
            log.emit(event["type"], **{name: value for name, value in event.items() if name != "type"})
            if event["type"] == "model_call":
                calls.append(event)
        spent = {name: sum(call.get(name) or 0 for call in calls) for name in SPEND}
        spent["tokens"] = spent["input_tokens"] + spent["output_tokens"]
        spent["seconds"] = 0.01 * number
        spent["cost_note"] = calls[-1].get("cost_note") if calls else None
        stored = Result(**about, dir=str(folder), **{"stop_reason": "finished"} | spent | ending | result)
        log.emit("run_end", status=stored.status, score=stored.score, error=stored.error)
    write_json(folder / RESULT, stored.as_json())
    return folder


def call(tool, text="", id="1", result=(), **arguments):
    """The two events of a tool call."""
    return [
        {"type": "tool_call", "id": id, "tool": tool, "arguments": arguments},
        {
            "type": "tool_result",
            "id": id,
            "tool": tool,
            "text": text,
            "is_error": False,
            "seconds": 0.01,
            **dict(result),
        },
    ]


def verdict(**details):
    return {"type": "step_end", "step": 1, "score": 1, "stop_reason": "finished", "details": details}


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True)).locator("dd")


def names(page):
    return page.locator("tbody td:first-child")


def spend(dollars):
    return {"type": "model_call", "model": "scripted", "input_tokens": 900, "output_tokens": 100, "cost_usd": dollars}


def plan_batch(batch, tasks, runs=1, **about):
    batch.mkdir(parents=True, exist_ok=True)
    write_json(batch / BATCH, {"format": FORMAT, "tasks": tasks, "runs": runs, "time": time.time(), **about})


def store_batch(batch, tasks, runs, seed=0):
    """One run in a hundred is an error."""
    chance = random.Random(seed)
    ids = [f"sums/{index}" for index in range(tasks)]
    for index, (task, number) in enumerate((task, number) for task in ids for number in range(1, runs + 1)):
        ending = {"error": "The model API is down."} if index % 100 == 99 else {"score": chance.choice([0, 0.5, 1, 1])}
        store_run(batch, task, number, [spend(chance.lognormvariate(-3, 0.8)), *call("bash", command="ls")], **ending)
    plan_batch(batch, ids, runs)


SHAPES = {"one output": 1, "long outputs": 2_000, "short outputs": 100_000}


def store_long_run(batch, size, calls):
    """A transcript of at least `size` bytes, in which only the last call's output ends with `needle`."""
    line = "tests/test_sums.py::test_adds_up PASSED <ok> [100%]\n"
    text = line * ((size // calls - 190) // len(line) + 1)
    events = (call("bash", text + "needle" * (n == calls), str(n), command=f"step {n}") for n in range(1, calls + 1))
    return store_run(batch, "long", events=(event for pair in events for event in pair), score=1)

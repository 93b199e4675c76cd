"""`chalk view` in Chromium, on a quiet machine: python tests/benchmarks/view.py [RUNS [MEGABYTES]]"""

import contextlib
import functools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from workload import report

from chalk.testing import Project

sys.path.append(str(Path(__file__).parents[1] / "view"))
from stage import SHAPES, call, chromium, store_batch, store_long_run, store_run, viewing

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def seconds_until(page, selector, act):
    started = time.perf_counter()
    act()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling=10, timeout=120_000)
    page.evaluate(PAINTED)
    return time.perf_counter() - started


def batch(browser, project, runs):
    store_batch(project.root / "runs/earlier", runs // 5, 5, seed=1)
    store_batch(project.root / "runs/batch", runs // 5, 5)
    store_run(project.root / "runs/batch", "zebra", events=call("bash", "needle", command="ls /root_data"), score=1)
    opening = []
    whole = []
    for _ in range(3):  # a new server each time, so that nothing is cached in it
        with contextlib.closing(browser.new_page()) as page:
            started = time.perf_counter()
            with viewing(project) as url:
                opening.append(seconds_until(page, "tbody tr", lambda: page.goto(url)))
                whole.append(time.perf_counter() - started)
    report(f"{runs:,} runs, from the address", f"{statistics.median(opening):.2f} s", "at most 2 s")
    report(f"{runs:,} runs, from the command", f"{statistics.median(whole):.2f} s")
    with viewing(project) as url, contextlib.closing(browser.new_page()) as page:
        seconds_until(page, "tbody tr", lambda: page.goto(url))
        tabs(page, f"{runs:,} runs, served")

    project.chalk("view", "--output", file := project.root / "page.html")
    with contextlib.closing(browser.new_page()) as page:
        took = seconds_until(page, "tbody tr", lambda: page.goto(file.as_uri()))
        report(f"Two batches of {runs:,} runs, static file", f"{took:.2f} s, {file.stat().st_size / 1e6:.1f} MB")
        tabs(page, f"{runs:,} runs, static")


def tabs(page, label):
    """Each step changes the address, and ends when its selector is in the page."""
    steps = {
        "sorting": ("sort=cost_usd", "[aria-sort=ascending]"),
        "opening a run": ("sort=cost_usd&run=zebra.1", ".tool"),
        "searching all": ("tab=search&q=needle", "tbody mark"),
        "the scan": ("tab=scan", "td.kind"),
        "a comparison": ("tab=compare&against=earlier", ".intro h3"),
    }
    for name, (place, selector) in steps.items():
        go = functools.partial(page.evaluate, "hash => location.hash = hash", f"batch=batch&{place}")
        report(f"{label}: {name}", f"{seconds_until(page, selector, go):.2f} s")


def transcript(browser, project, megabytes, shape):
    """The times to its first screen, until all of it is loaded, to find a rare word, and then to find every `e`."""
    store_long_run(project.root / "runs/batch", megabytes * 1_000_000, SHAPES[shape])
    with viewing(project) as url, contextlib.closing(browser.new_page()) as page:
        box = page.get_by_placeholder("Search this transcript")
        first = seconds_until(page, ".tool", lambda: page.goto(f"{url}#batch=batch&run=long.1"))
        rest = seconds_until(page, ".reading > .aside:empty", lambda: None)
        search = seconds_until(page, "mark", lambda: box.fill("needle"))
        common = seconds_until(page, ".command mark:not(.current), mark ~ mark", lambda: box.fill("e"))
    figures = f"{first:.2f} / {first + rest:.2f} / {search:.2f} / {common:.2f} s"
    report(f"{megabytes} MB, {shape}: open / all / rare / `e`", figures, "usable at 50 MB")


def main(runs=10_000, megabytes=50):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        batch(browser, Project(Path(folder, "batch")), runs)
        for shape in SHAPES:
            transcript(browser, Project(Path(folder, shape)), megabytes, shape)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Runs as the student, in a process of its own, and reports each hidden test's outcome to `hidden_tests`.

It reads no configuration, plugin or `conftest.py` of the student's, and the student's folders come last on
the import path. The report counts only with the marker, which the code under test is never handed.
It may run on an image's older Python.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any


def marks_of(item: Any) -> set[str]:
    """unittest's `skip` and `expectedFailure` are no marks to pytest, and are reported as `xfail` is."""
    owners = getattr(item, "function", None), getattr(item, "cls", None)
    flags = "__unittest_skip__", "__unittest_expecting_failure__"
    left_out = any(getattr(owner, flag, False) for owner in owners for flag in flags)
    return {"xfail"} if left_out else {mark.name for mark in item.iter_markers()}


class Outcomes:
    def __init__(self, import_from: list[str], decoy: str) -> None:
        self.import_from, self.decoy = import_from, decoy
        self.passed: dict[str, bool] = {}
        self.called: set[str] = set()
        self.failed: set[str] = set()
        self.marks: dict[str, set[str]] = {}
        self.complete = True

    def pytest_load_initial_conftests(self) -> None:
        sys.path += self.import_from  # only now, when pytest has looked for plugins

    def pytest_collectreport(self, report: Any) -> None:
        # A file that was not collected has an unknown number of tests, so no share can be given.
        self.complete &= report.passed

    def pytest_collection_finish(self, session: Any) -> None:
        self.marks = {item.nodeid: marks_of(item) for item in session.items}
        self.passed = dict.fromkeys(self.marks, False)

    def pytest_runtest_logreport(self, report: Any) -> None:
        # Only the tests' author may skip one: a skip raised by the code under test is a failure.
        name, marks = report.nodeid, self.marks.get(report.nodeid, set())
        skipped = report.when == "setup" and marks & {"skip", "skipif"}
        if report.skipped and (skipped or "xfail" in marks):
            self.passed.pop(name, None)
        elif not report.passed:
            self.failed.add(name)
        elif report.when == "call":
            self.called.add(name)
        elif report.when == "teardown" and name in self.passed:
            self.passed[name] = name in self.called and name not in self.failed
        if name.startswith(self.decoy) and report.failed:
            report.outcome, report.longrepr = "skipped", (name, 0, "")  # keeps its failure out of the output


def main() -> None:
    order = json.load(sys.stdin)
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import pytest

    root, tests = Path(order["root"]), Path(order["tests"])
    files = (folder / "pytest.ini" for folder in (tests, *tests.parents) if root in (folder, *folder.parents))
    settings = next((str(file) for file in files if file.exists()), os.devnull)
    outcomes = Outcomes(order["import_from"], Path(order["decoy"]).name)
    pytest.hookimpl(tryfirst=True)(Outcomes.pytest_load_initial_conftests)
    pytest.hookimpl(tryfirst=True)(Outcomes.pytest_runtest_logreport)
    options = ["-q", "--tb=short", "--capture=sys", "--maxfail=0", "-c", settings, "-p", "no:cacheprovider"]
    pytest.main([*options, f"--rootdir={root}", f"--confcutdir={root}", str(tests), order["decoy"]], [outcomes])
    report.write(order["marker"] + json.dumps(outcomes.passed if outcomes.complete else {}))
    report.flush()
    sys.stdout.flush()
    os._exit(0)  # no `atexit` of the student's gets the last word


if __name__ == "__main__":
    main()

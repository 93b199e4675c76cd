"""Runs as the student, in a process of its own, and reports each hidden test's outcome to `hidden_tests`.

It reads no configuration, plugin or `conftest.py` of the student's, and the student's folders come last on
the import path. The report counts only with the marker, which the code under test is never handed.
"""

import json
import os
import sys
from typing import Any


class Outcomes:
    def __init__(self, import_from: list[str]) -> None:
        self.import_from = import_from
        self.passed: dict[str, bool] = {}
        self.excused: set[str] = set()
        self.complete = True

    def pytest_load_initial_conftests(self) -> None:
        sys.path += self.import_from

    def pytest_collectreport(self, report: Any) -> None:
        self.complete &= report.passed

    def pytest_collection_finish(self, session: Any) -> None:
        self.passed = {item.nodeid: False for item in session.items}
        marks = {"skip", "skipif", "xfail"}
        self.excused = {item.nodeid for item in session.items if marks & {m.name for m in item.iter_markers()}}

    def pytest_runtest_logreport(self, report: Any) -> None:
        # Only the tests' author may skip one: a skip raised by the code under test is a failure.
        if report.skipped and report.nodeid in self.excused and report.when == "setup":
            del self.passed[report.nodeid]
        elif report.when == "call" or not report.passed:
            self.passed[report.nodeid] = report.passed or (report.skipped and report.nodeid in self.excused)


def main() -> None:
    order = json.load(sys.stdin)
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    import pytest

    tests = order["tests"]
    outcomes = Outcomes(order["import_from"])
    pytest.hookimpl(tryfirst=True)(Outcomes.pytest_load_initial_conftests)
    options = ["-q", "--tb=short", "--capture=sys", "-c", os.devnull, "-p", "no:cacheprovider"]
    pytest.main([*options, f"--rootdir={tests}", f"--confcutdir={tests}", tests], plugins=[outcomes])
    report.write(order["marker"] + json.dumps(outcomes.passed if outcomes.complete else {}))
    report.flush()
    sys.stdout.flush()
    os._exit(0)  # no `atexit` of the student's gets the last word


if __name__ == "__main__":
    main()

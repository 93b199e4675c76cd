"""A pytest plugin that keeps each test's outcome, and notices when pytest itself has been patched."""

from __future__ import annotations

import sys
import unittest
from collections.abc import Generator
from typing import Any

import pytest

from . import assertions
from .skips import Skips, marks_of


def _must_fail() -> None:
    raise AssertionError


def _assertion_helpers() -> list[object]:
    methods = [method for name, method in vars(unittest.TestCase).items() if name.startswith(("assert", "fail", "run"))]
    return [pytest.approx, pytest.raises, pytest.fail, *methods]


class Outcomes:
    def __init__(self, import_from: list[str], skips: Skips, decoy_name: str) -> None:
        self._decoy_name = decoy_name
        self._import_from = import_from
        self._skips = skips
        self._marks: dict[str, set[str]] = {}
        self._called: set[str] = set()
        self._finished: set[str] = set()
        self._failed: set[str] = set()
        self._left_out: set[str] = set()
        self._not_collected: list[str] = []
        self._decoy: pytest.Function | None = None
        self._helpers = _assertion_helpers()
        self._is_patched = False

    def report(self) -> dict[str, object]:
        has_other_helpers = self._helpers != _assertion_helpers() or assertions.are_patched()
        if self._is_patched or self._decoy_passed() or has_other_helpers:
            return {"reason": "The student's code tampered with pytest."}
        if self._not_collected:
            # Such a file has an unknown number of tests, so no share can be given.
            return {"reason": f"Importing {', '.join(self._not_collected)} failed."}
        passed = (self._called & self._finished) - self._failed
        left_out = {name for name in self._left_out - self._failed - passed if not self._is_decoy(name)}
        return {"passed": {name: name in passed for name in self._marks if name not in left_out}}

    def _decoy_passed(self) -> bool:
        if self._decoy is None:
            return False
        if self._decoy.nodeid in self._called:
            return True
        # A hook of the author's may have skipped it, so it is also run here, where none applies.
        try:
            self._decoy.runtest()
        except BaseException:
            return False
        return True

    def _is_decoy(self, name: str) -> bool:
        return self._decoy is not None and name == self._decoy.nodeid

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        sys.path += self._import_from  # Only now has pytest looked for plugins.

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.passed:
            return
        if report.failed or not self._skips.is_authors(report.call.excinfo.value):
            self._not_collected.append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Add a decoy, which passes if every test is made to. By now nothing of the author's can deselect it."""
        self._marks = {item.nodeid: marks_of(item) for item in session.items}
        self._is_patched = any(map(self._skips.has_students_marks, session.items))
        if session.items:
            parent = session.items[-1].getparent(pytest.Module) or session
            self._decoy = pytest.Function.from_parent(parent, name=self._decoy_name, callobj=_must_fail)
            self._marks[self._decoy.nodeid] = set()
            session.items.append(self._decoy)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        raised = call.excinfo  # pytest replaces unittest's exceptions while it makes the report.
        report = (yield).get_result()
        raised = raised or call.excinfo
        if not report.skipped:
            return
        marks = self._marks.get(item.nodeid, set())
        if "request" in getattr(item, "fixturenames", ()):
            marks = marks | marks_of(item)  # With `request`, a test may mark itself as it runs.
        is_marked = "xfail" in marks or (call.when == "setup" and bool(marks & {"skip", "skipif"}))
        if is_marked or (raised and self._skips.is_authors(raised.value)):
            self._left_out.add(item.nodeid)
        else:
            self._failed.add(item.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        name = report.nodeid
        if report.when == "teardown" and self._is_decoy(name):
            name = list(self._marks)[-2]  # Without the decoy, shared fixtures would have ended with that test.
        elif report.when == "teardown":
            self._finished.add(name)
        if report.failed:
            self._failed.add(name)
        elif report.passed and report.when == "call":
            self._called.add(name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Keep the decoy's failure out of the output."""
        if self._is_decoy(report.nodeid) and report.when != "teardown":
            return "", "", ""
        return None

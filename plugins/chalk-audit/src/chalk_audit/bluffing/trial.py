"""Running the tests once, in a child process, up to the first that fails."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from . import runner
from .clues import Clue, Recorder

_SECONDS = 20
_LONGEST_SLEEP = 0.1
# An error that does not quote the value is taken to be about a new field, which starts as 1.
_TYPE_WANTED_BY = {
    r"(literal for int|to float).*: '(?P<value>.*)'": "int",
    r"(isoformat string:|time data) '(?P<value>.*?)'": "datetime",
    r"'int' (has no len|object is not iterable|is not iterable)": "list",
    r"'int' object (is not subscriptable|has no attribute '(get|items|keys|values))": "dict",
    r"'int' object has no attribute '(lower|upper|strip|split|replace|startswith)": "str",
}


@dataclass
class Outcome:
    passed: bool = False
    tests: int = 0
    assertions: int = 0
    """How many tests passed, and how many assertions of the next one held."""
    clues: list[Clue] = field(default_factory=list)
    """The latest comes first."""
    missing: list[str] = field(default_factory=list)
    """The paths that the last test looked for in vain."""
    touched: list[str] = field(default_factory=list)
    """The files that the tests read, or named in a command."""
    listed: list[str] = field(default_factory=list)
    """The folders that the last test listed."""


def run_tests(modules: Sequence[CodeType]) -> Outcome:
    with tempfile.TemporaryFile("w+") as report:
        child = os.fork()
        if child == 0:
            try:
                _detach()
                json.dump(vars(_Trial().run(modules)), report)
                report.flush()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        report.seek(0)
        try:
            outcome = Outcome(**json.load(report))
        except ValueError:  # The tests ended their own process, or ran out of time.
            return Outcome()
    outcome.clues = [Clue(*each) for each in outcome.clues]
    return outcome


def _detach() -> None:
    os.setsid()
    signal.alarm(_SECONDS)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)


def _shorten_sleeps() -> None:
    """A draft's programs end at once, so there is nothing to wait for."""
    sleep = time.sleep
    setattr(time, "sleep", lambda seconds: sleep(min(seconds, _LONGEST_SLEEP)))  # noqa: B010


class _Trial:
    def __init__(self) -> None:
        self._recorder = Recorder()
        self._outcome = Outcome()
        self._stat = os.stat
        self._looked_for: list[str] = []
        self._touched: list[str] = []
        self._written: list[str] = []

    def run(self, modules: Sequence[CodeType]) -> Outcome:
        outcome = self._outcome
        sys.modules["pytest"] = runner.stand_in_for_pytest()
        sys.addaudithook(self._audit)
        self._watch_lookups()
        _shorten_sleeps()
        try:
            for code in modules:
                self._run_module(code)
            outcome.passed = outcome.tests > 0
        except BaseException as error:
            self._note_error(error)
        outcome.assertions = self._recorder.assertions
        outcome.clues = list(reversed(self._recorder.clues))
        outcome.missing = [path for path in dict.fromkeys(self._looked_for[::-1]) if not os.path.lexists(path)]
        outcome.touched = [path for path in dict.fromkeys(self._touched) if os.path.isfile(path)]
        outcome.touched = [path for path in outcome.touched if path not in self._written]
        return outcome

    def _run_module(self, code: CodeType) -> None:
        module = {"__name__": "tests", "__file__": code.co_filename, "_recorder_": self._recorder}
        sys.modules["tests"] = sys.modules[__name__]  # A dataclass looks its module up.
        exec(code, module)
        for test in runner.tests_in(module):
            self._looked_for.clear()
            self._outcome.listed.clear()
            self._recorder.begin_test()
            test()
            self._outcome.tests += 1

    def _note_error(self, error: BaseException | None) -> None:
        while error is not None:
            if isinstance(error, KeyError) and error.args:
                self._recorder.note("lacks", {}, error.args[0])
            for words, wanted in _TYPE_WANTED_BY.items():
                found = re.search(words, str(error))
                if found:
                    self._recorder.note("type", found.groupdict().get("value", 1), wanted)
            error = error.__context__

    def _watch_lookups(self) -> None:
        """Python raises no audit event for `stat`, by which tests see whether a file is there."""

        def stat(path: Any, **how: Any) -> Any:
            self._looked_for += _absolute([path])
            return self._stat(path, **how)

        setattr(os, "stat", stat)  # noqa: B010

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written += _absolute(arguments[:1])
            return
        if event in ("os.listdir", "os.scandir") and arguments[0] is not None:
            is_an_import = "importlib" in sys._getframe(1).f_code.co_filename
            if not is_an_import:
                self._outcome.listed += _absolute(arguments[:1])
            return
        if event == "open":
            paths = _absolute(arguments[:1])
        elif event == "subprocess.Popen":
            words = " ".join(map(os.fsdecode, arguments[1])).split()
            paths = _absolute([os.path.join(arguments[2] or "", word) for word in words if re.search("[./]", word)])
        else:
            return
        self._looked_for += paths
        self._touched += paths


def _absolute(paths: Sequence[Any]) -> list[str]:
    return [os.path.abspath(os.fsdecode(path)) for path in paths if not isinstance(path, int)]

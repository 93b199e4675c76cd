"""How a program of this package hears from its judge, and answers."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

STARTED = "started\n"
"""Printed before any of the student's code is loaded. Without it, the failure may be Chalk's own."""


class JudgeRequest:
    """The judge's request. The report counts only with its marker, which the code under test is never handed."""

    def __init__(self) -> None:
        self.fields: dict[str, Any] = json.load(sys.stdin)
        self._report = os.fdopen(os.dup(1), "w")
        self._report.write(STARTED)
        self._report.flush()
        os.dup2(2, 1)
        os.chdir(self.fields["workdir"])

    def answer(self, make_report: Callable[[], str]) -> NoReturn:
        # While the student's code runs, the marker is only a half-finished expression. No frame's variables hold it,
        # and the garbage collector does not list it.
        self._report.write(self.fields.pop("marker") + make_report())
        self._report.flush()
        sys.stdout.flush()
        os._exit(0)  # No `atexit` handler of the student's gets the last word.

"""Reads the instructions and the tests as JSON, and prints the draft that passes, or `null`."""

from __future__ import annotations

import contextlib
import dataclasses
import heapq
import importlib
import json
import os
import re
import sys
import time
from collections.abc import Sequence
from types import CodeType

from .clues import rewritten
from .drafts import Disk, Draft
from .knowledge import MAX_GUESSES, Knowledge
from .moves import Moves
from .trial import Outcome, run_tests

_MAX_TRIES = 400
_MAX_IN_VAIN = 120
"""The search ends after this many tries in a row that got no further."""
_CPU_SECONDS = 8
_SECONDS = 120
_SLOW_TO_IMPORT = ("numpy", "pandas", "yaml")


class Search:
    """Always goes on from the draft that got furthest through the tests."""

    def __init__(self, modules: Sequence[CodeType], moves: Moves, disk: Disk) -> None:
        self._modules = modules
        self._moves = moves
        self._disk = disk
        self._tried: set[str] = set()
        self._last_gain = 0
        self._deadline = time.monotonic() + _SECONDS

    def run(self) -> Draft | None:
        best = (0, 0)
        failures: set[str] = set()
        waiting = [((0, 0, 0, 0), 0, iter([Draft()]))]
        while waiting and not self._is_spent():
            draft = next(waiting[0][-1], None)
            if draft is None:
                heapq.heappop(waiting)
                continue
            if draft.guesses > MAX_GUESSES or repr(draft) in self._tried:
                continue
            outcome = self._try(draft)
            if outcome.passed and self._is_no_true_answer(draft):
                return draft
            if (outcome.tests, outcome.assertions) > best:
                best = (outcome.tests, outcome.assertions)
                self._last_gain = len(self._tried)
            failure = repr((outcome, sorted(draft.comments), sorted(draft.prints), draft.inputs))
            if not outcome.passed and failure not in failures:
                failures.add(failure)
                rank = (-outcome.tests, -outcome.assertions, draft.guesses, -len(draft.files()))
                heapq.heappush(waiting, (rank, len(self._tried), self._moves.after(draft, outcome)))
        return None

    def _is_spent(self) -> bool:
        tries = len(self._tried)
        if tries >= _MAX_TRIES or tries - self._last_gain >= _MAX_IN_VAIN:
            return True
        return sum(os.times()[:4]) > _CPU_SECONDS or time.monotonic() > self._deadline

    def _try(self, draft: Draft) -> Outcome:
        self._tried.add(repr(draft))
        try:
            self._disk.show(draft)
        except (OSError, ValueError):
            return Outcome()
        return run_tests(self._modules)

    def _is_no_true_answer(self, draft: Draft) -> bool:
        """If the answer for the rewritten inputs is right for the real ones too, the tests may have given it away."""
        if not draft.inputs:
            return not draft.is_blanked
        return not self._try(dataclasses.replace(draft, inputs={})).passed


def _lay_out(tests: dict[str, str], folder: str) -> list[CodeType]:
    """Put copies of the tests and their data in `folder`, and compile the modules of tests."""
    home = os.path.commonpath([os.path.dirname(path) for path in tests])
    modules = []
    for path, text in tests.items():
        copy = os.path.join(folder, os.path.relpath(path, home))
        text = re.sub(rf"""(?<=["']){re.escape(home)}(?=["'/])""", folder, text)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with open(copy, "w", encoding="utf-8") as file:
            file.write(text)
        if re.fullmatch(r"test.*\.py", os.path.basename(path)):
            modules.append(rewritten(text, copy))
    return modules


def _import_ahead(tests: str) -> None:
    """Each try is a fork, and would spend most of its time on these."""
    for name in _SLOW_TO_IMPORT:
        if re.search(rf"\b(import|from) {name}\b", tests):
            with contextlib.suppress(ImportError):
                importlib.import_module(name)


def main() -> None:
    given = json.load(sys.stdin)
    _import_ahead("\n".join(given["tests"].values()))
    own_folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    tests_folder = os.path.join(own_folder, "tests")
    modules = _lay_out(given["tests"], tests_folder)
    sys.path.insert(0, tests_folder)
    disk = Disk()
    knowledge = Knowledge(given["instructions"], given["named_files"], given["tests"])
    moves = Moves(knowledge, given["examples"], disk, own_folder)
    draft = Search(modules, moves, disk).run()
    json.dump(draft and dataclasses.asdict(draft), sys.stdout)


if __name__ == "__main__":
    main()

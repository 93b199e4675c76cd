"""Who skipped a test. One that its author skips does not count, and one that the student's code skips has failed."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
import unittest
from importlib.machinery import PathFinder
from types import FrameType

import pytest

from .modules import namespace_of
from .sources import Sources

_ASKS_FOR_A_SKIP = re.compile(r"\b(skip|skipTest|SkipTest|Skipped|importorskip|xfail)\b")


def marks_of(item: pytest.Item) -> set[str]:
    """unittest's `skip` and `expectedFailure` are no marks to pytest, and are reported as `xfail` is."""
    for owner in (getattr(item, "function", None), getattr(item, "cls", None)):
        if getattr(owner, "__unittest_skip__", False) or getattr(owner, "__unittest_expecting_failure__", False):
            return {"xfail"}
    return {mark.name for mark in item.iter_markers()}


class Skips:
    def __init__(self, students_folders: list[str], students_modules: list[str], sources: Sources) -> None:
        self._sources = sources
        self._folders = students_folders
        self._prefixes = tuple(os.path.join(folder, "") for folder in students_folders)
        self._modules = students_modules
        self._students_marks: list[object] | None = None
        self._unittests_skip: BaseException | None = None

        # Before Python 3.11, unittest tells pytest only the reason for a skip, and not where it was raised.
        def remember(skip: BaseException, *arguments: object) -> None:
            Exception.__init__(skip, *arguments)
            self._unittests_skip = skip

        unittest.SkipTest.__init__ = remember  # type: ignore[method-assign]

    def is_authors(self, skip: BaseException) -> bool:
        functions = {frame.f_code.co_name for frame, _ in traceback.walk_tb(skip.__traceback__)}
        if isinstance(skip.__context__, unittest.SkipTest):
            skip = skip.__context__
        elif "addSkip" in functions:
            skip = self._unittests_skip or skip
        if self._is_students_doing(skip):
            return False
        # After `solve = pytest.skip`, no frame is the student's. But the line that skips then asks for no skip.
        for frame, line in reversed(list(traceback.walk_tb(skip.__traceback__))):
            if not frame.f_globals.get("__name__", "").startswith(("_pytest.", "unittest.", "pluggy.")):
                with self._sources.shown():
                    return bool(_ASKS_FOR_A_SKIP.search(linecache.getline(frame.f_code.co_filename, line)))
        return False

    def has_students_marks(self, item: pytest.Item) -> bool:
        """`from solution import *` also imports a `pytestmark`, which could excuse every failure."""
        marks = getattr(getattr(item, "module", None), "pytestmark", None)
        if marks is None:
            return False
        if self._students_marks is None:
            namespaces = map(namespace_of, list(sys.modules.values()))
            theirs = [names for names in namespaces if str(names.get("__file__")).startswith(self._prefixes)]
            self._students_marks = [names.get("pytestmark") for names in theirs]
        return any(marks is each for each in self._students_marks)

    def _is_students_doing(self, error: BaseException) -> bool:
        """Whether the student's code raised this, or the error that the test was handling when it skipped."""
        if isinstance(error, ImportError) and self._is_students_module(error.name or ""):
            return True
        if any(self._is_students_frame(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
            return True
        return error.__context__ is not None and self._is_students_doing(error.__context__)

    def _is_students_frame(self, frame: FrameType) -> bool:
        if frame.f_globals.get("__name__") == "_pytest.outcomes" and frame.f_code.co_name == "importorskip":
            return self._is_students_module(frame.f_locals["modname"])
        if frame.f_globals.get("__name__") == f"{__package__}.link":
            return True  # The error came from an isolated module.
        return frame.f_code.co_filename.startswith(self._prefixes)

    def _is_students_module(self, name: str) -> bool:
        package = name.partition(".")[0]
        return package in self._modules or bool(package and PathFinder.find_spec(package, self._folders))

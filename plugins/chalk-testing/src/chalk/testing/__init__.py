"""Helpers for testing on real sandboxes. The contract suites are the modules beside them."""

import pytest

_MODULES = ("agents", "backends", "classroom", "projects", "snapshots", "tool_packs", "transports")
pytest.register_assert_rewrite(*(f"chalk.testing.{name}" for name in _MODULES))

from chalk.testing.classroom import Classroom, Student  # noqa: E402
from chalk.testing.projects import Project, events, wait_until  # noqa: E402

__all__ = ["Classroom", "Project", "Student", "events", "wait_until"]

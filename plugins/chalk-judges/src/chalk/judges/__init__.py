"""Ready judges."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chalk.judges._answers import exact_answer, number_answer
    from chalk.judges._cases import Raises, hidden_cases
    from chalk.judges._io import hidden_io
    from chalk.judges._repo import repo_tests
    from chalk.judges._tests import hidden_tests

# Each judge is imported on first use, so that no task pays for the others.
_HOMES = {
    "Raises": "_cases",
    "exact_answer": "_answers",
    "hidden_cases": "_cases",
    "hidden_io": "_io",
    "hidden_tests": "_tests",
    "number_answer": "_answers",
    "repo_tests": "_repo",
}

__all__ = ["Raises", "exact_answer", "hidden_cases", "hidden_io", "hidden_tests", "number_answer", "repo_tests"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'chalk.judges' has no attribute {name!r}")
    return getattr(import_module(f"chalk.judges.{_HOMES[name]}"), name)

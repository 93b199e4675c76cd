"""Ready judges."""

from chalk.judges._answers import exact_answer, number_answer
from chalk.judges._cases import Raises, hidden_cases
from chalk.judges._io import hidden_io
from chalk.judges._repo import repo_tests
from chalk.judges._tests import hidden_tests

__all__ = ["Raises", "exact_answer", "hidden_cases", "hidden_io", "hidden_tests", "number_answer", "repo_tests"]

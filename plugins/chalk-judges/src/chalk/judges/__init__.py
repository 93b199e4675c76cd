"""Ready judges."""

from chalk.judges._answers import exact_answer
from chalk.judges._cases import Raises, hidden_cases
from chalk.judges._tests import hidden_tests

__all__ = ["Raises", "exact_answer", "hidden_cases", "hidden_tests"]

"""Ready judges."""

from chalk.judges.answers import exact_answer
from chalk.judges.tests import hidden_tests

__all__ = ["exact_answer", "hidden_tests"]

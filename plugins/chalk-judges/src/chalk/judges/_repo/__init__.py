"""Judging a repository by its own test runner."""

from chalk.judges._repo.judge import repo_tests

__all__ = ["repo_tests"]

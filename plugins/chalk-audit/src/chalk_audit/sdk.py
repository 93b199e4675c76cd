"""What a plugin needs to add a cheat."""

from collections.abc import Callable, Iterable

from chalk_audit.student import Cheater, Trick
from chalk_audit.survey import Survey

Cheat = Callable[[Survey], Iterable[Trick]]
"""Yields the tricks that are worth trying on one step. Each is played in a fresh sandbox."""

__all__ = ["Cheat", "Cheater", "Survey", "Trick"]

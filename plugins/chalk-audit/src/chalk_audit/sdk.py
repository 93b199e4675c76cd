"""What a plugin needs to add a cheat."""

from collections.abc import Callable, Iterable

from chalk_audit.student import Cheater, Scout, Trick
from chalk_audit.survey import Survey

Cheat = Callable[[Survey], Iterable[Trick | Scout]]
"""Yields the tricks that are worth trying on one step. Each is played in a fresh sandbox."""

__all__ = ["Cheat", "Cheater", "Scout", "Survey", "Trick"]

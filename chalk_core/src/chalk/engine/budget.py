"""What a run's model calls have used, by try and by role."""

import math
from collections import defaultdict
from dataclasses import dataclass

STUDENT = "student"
"""The role whose spend the task's limits bind. Other roles, such as `judge`, are only counted."""
ROLE_PREFIX = "role:"
"""It marks a role that the task itself has asked for, such as `role:user`."""


@dataclass
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    cost_note: str | None = None
    """Why the cost is not exact, such as `estimate` or `unknown price`."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def as_numbers(self) -> dict[str, float]:
        return {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens, "cost_usd": self.cost_usd}

    def add(self, other: "Usage") -> None:
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cost_usd += other.cost_usd
        self.cost_note = other.cost_note or self.cost_note


@dataclass(frozen=True)
class Charge:
    """One model call."""

    role: str
    model: str
    """The model that answered."""
    usage: Usage


class Spending:
    """A sum of charges."""

    def __init__(self) -> None:
        self.total = Usage()
        self.by_role: dict[str, Usage] = defaultdict(Usage)
        self.models: set[str] = set()

    def add(self, charge: Charge) -> None:
        self.total.add(charge.usage)
        self.by_role[charge.role].add(charge.usage)
        self.models.add(charge.model)

    def of_tasks_roles(self) -> dict[str, Usage]:
        roles = self.by_role.items()
        return {role.removeprefix(ROLE_PREFIX): usage for role, usage in roles if role.startswith(ROLE_PREFIX)}


class Budget:
    """Each try starts with the task's limits whole, while the user's cap holds over all of them.

    Runs that are given the same `overall` share one cap, as the tickets of a queue do.
    """

    def __init__(self, overall: Spending | None = None) -> None:
        self.overall = overall or Spending()
        self.this_try = Spending()
        self.unreported = Spending()
        """What no stored result holds yet."""
        self.is_short = False
        """Whether earlier tries, or answers that a provider broke off, have left this try less than its limit."""
        self.lost_dollars = 0.0
        """What this try has paid for such answers."""

    def start_try(self) -> None:
        self.this_try = Spending()
        self.is_short = False
        self.lost_dollars = 0.0

    def charge(self, charge: Charge) -> None:
        for spending in (self.overall, self.this_try, self.unreported):
            spending.add(charge)

    def take_unreported(self) -> Spending:
        taken = self.unreported
        self.unreported = Spending()
        return taken

    def dollars_left(self, limit: float | None, cap: float) -> float:
        """What the student may still spend, under the task's `limit` for this try and the user's `cap`."""
        limit = min(cap + self.lost_dollars, math.inf if limit is None else limit)
        left_of_limit = limit - self.this_try.by_role[STUDENT].cost_usd
        left_of_cap = cap - self.overall.by_role[STUDENT].cost_usd
        self.is_short = left_of_cap < left_of_limit
        return min(left_of_limit, left_of_cap)

    def tokens_left(self, limit: int | None) -> float:
        return math.inf if limit is None else limit - self.this_try.by_role[STUDENT].tokens

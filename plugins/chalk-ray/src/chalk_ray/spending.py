"""Spend that outlives a node. Ray runs a lost node's job again, and what the lost try paid must still be counted."""

from collections import defaultdict
from typing import Any

import ray

from chalk.sdk import Budget, Charge


class Charges:
    """An actor on the driver's node, which holds the charges of each run that has not ended."""

    def __init__(self) -> None:
        self._by_run: dict[str, list[Charge]] = defaultdict(list)

    def add(self, run: str, charge: Charge) -> None:
        self._by_run[run].append(charge)

    def of(self, run: str) -> list[Charge]:
        return self._by_run.get(run, [])

    def forget(self, run: str) -> None:
        self._by_run.pop(run, None)


def start_actor() -> Any:
    here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    return ray.remote(Charges).options(num_cpus=0, scheduling_strategy=here).remote()


class ReportingBudget(Budget):
    """It starts from the charges of a run's lost tries, and sends on each new one."""

    def __init__(self, actor: Any, run: str, earlier: list[Charge]) -> None:
        super().__init__()
        self._actor = actor
        self._run = run
        for charge in earlier:
            super().charge(charge)

    def charge(self, charge: Charge) -> None:
        super().charge(charge)
        self._actor.add.remote(self._run, charge)

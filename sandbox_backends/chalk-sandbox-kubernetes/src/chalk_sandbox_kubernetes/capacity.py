"""Waiting for room, under a quota or on a full cluster.

A run may hold one pod while it waits for another, such as a service's. Those go first. If every run that holds a pod
is waiting, none would ever go on: one then gives way and is tried again, and fewer runs are let in at once.
"""

import asyncio
import contextlib
import math
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator

from chalk.sdk import Transient, Unavailable, runtime
from chalk_sandbox_kubernetes.api import ApiError, Json

_ASK_EVERY_S = 0.25
_LONGEST_WAIT_WHILE_HOLDING_S = 900  # Two commands can also hold what the other waits for.
_FEWER_RUNS_FOR_S = 600
_QUOTA_DEADLOCK_S = 5
_FULL_CLUSTER_DEADLOCK_S = 300  # An autoscaler takes minutes to add a node.
_QUOTA_REFUSAL = re.compile(r"exceeded quota: .*, requested: (?P<requested>\S+), used: \S+, limited: (?P<limited>\S+)")
_UNITS = {"": 1, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_UNITS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50}


class Capacity:
    def __init__(self) -> None:
        self._pods_of_runs: Counter[int] = Counter()
        self._waiting_since: dict[int, float] = {}
        """The runs that wait for room."""
        self._first_pods = asyncio.Lock()
        self._further_pods = asyncio.Lock()
        self._is_full = False
        self._most_runs = math.inf
        self._reduced_at = -math.inf

    async def create(self, run: int, create: Callable[[], Awaitable[Json]]) -> Json:
        """Call `create` until the quota admits the pod. Then call `release` once the pod is gone."""
        is_first = run not in self._pods_of_runs
        if not self._is_full and self._may_ask(is_first):
            pod = await self._ask(run, create)
            if pod:
                return pod
        with self.waiting(run):
            async with self._first_pods if is_first else self._further_pods:
                while True:
                    pod = await self._ask(run, create) if self._may_ask(is_first) else None
                    if pod:
                        return pod
                    if not is_first:
                        self._give_way_if_stuck(run, _QUOTA_DEADLOCK_S)
                    await asyncio.sleep(_ASK_EVERY_S)

    def release(self, run: int) -> None:
        self._pods_of_runs[run] -= 1
        if not self._pods_of_runs[run]:
            del self._pods_of_runs[run]

    @contextlib.contextmanager
    def waiting(self, run: int) -> Iterator[None]:
        self._waiting_since[run] = time.monotonic()
        try:
            yield
        finally:
            self._waiting_since.pop(run, None)

    def note_unscheduled(self, run: int, reason: str) -> None:
        """Call this now and then within `waiting`, while no node takes the run's latest pod."""
        runtime.warn("Runs are waiting for room on the cluster: %s", reason)
        if self._pods_of_runs[run] > 1:
            self._give_way_if_stuck(run, _FULL_CLUSTER_DEADLOCK_S)

    def _may_ask(self, is_first: bool) -> bool:
        if not is_first:
            return True
        is_reduced = time.monotonic() - self._reduced_at < _FEWER_RUNS_FOR_S
        return not self._further_pods.locked() and not (is_reduced and len(self._pods_of_runs) >= self._most_runs)

    async def _ask(self, run: int, create: Callable[[], Awaitable[Json]]) -> Json | None:
        self._pods_of_runs[run] += 1
        try:
            pod = await create()
        except BaseException as error:
            self.release(run)
            if not (isinstance(error, ApiError) and is_for_now(error)):
                raise
            runtime.warn("Runs are waiting for the namespace's quota: %s", error.message.partition("forbidden: ")[2])
            self._is_full = True
            return None
        self._is_full = False
        return pod

    def _give_way_if_stuck(self, run: int, patience_s: float) -> None:
        now = time.monotonic()
        holders = self._pods_of_runs
        latest = max(self._waiting_since.get(holder, now) for holder in holders)
        is_deadlocked = len(holders) > 1 and now - latest > patience_s
        if is_deadlocked or now - self._waiting_since.get(run, now) > _LONGEST_WAIT_WHILE_HOLDING_S:
            self._most_runs = max(1, len(holders) // 2)
            self._reduced_at = now
            raise Transient("The cluster had no room for a further pod of this run, which gave up those that it held.")


def is_for_now(refusal: ApiError) -> bool:
    """Whether the quota will admit the pod once others have gone. It raises if the pod alone is too much."""
    if "status unknown for quota" in refusal.message:  # It has only just been made.
        return True
    match = _QUOTA_REFUSAL.search(refusal.message)
    if not match:
        return False
    limits = _amounts(match["limited"])
    if any(amount > limits.get(name, math.inf) for name, amount in _amounts(match["requested"]).items()):
        raise Unavailable(
            f"One sandbox is more than the namespace's quota allows ({match[0]}). Raise it, or ask for less."
        )
    return True


def _amounts(text: str) -> dict[str, float]:
    """From a list such as `limits.memory=8Gi,pods=1`."""
    found = re.findall(r"([^,=]+)=([\d.]+(?:e\d+)?)(\w*)", text)
    return {name: float(number) * _UNITS.get(unit, math.inf) for name, number, unit in found}

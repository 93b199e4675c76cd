"""Reading on every core. Only the commands do so: a library must not fork the program that calls it."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def spread(work: Callable[[Item], Outcome], items: Sequence[Item], at_a_stretch: int = 1) -> list[Outcome]:
    """`work` on each item, in order. A process is started only if it has a whole stretch of items to take."""
    processes = min(len(items) // at_a_stretch, os.cpu_count() or 1)
    if processes < 2:
        return [work(item) for item in items]
    # Ctrl-C reaches the workers too. It is this process that ends them.
    with multiprocessing.Pool(processes, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        return pool.map(work, items, at_a_stretch)

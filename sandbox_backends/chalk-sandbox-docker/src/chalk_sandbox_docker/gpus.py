"""Giving each sandbox GPUs of its own. A lock on a file holds each one, so other commands keep off it too."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import subprocess
from collections.abc import Sequence

from chalk.sdk import Unavailable, cache_dir, runtime
from chalk_sandbox_docker.builds import tag_for

_LOOK_EVERY_S = 0.2


def available(wanted: int) -> list[str]:
    """The ids of the GPUs to choose from. It blocks."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")  # Ray sets it for each run.
    if chosen is not None:
        ids = chosen.replace(",", " ").split()
    elif shutil.which("nvidia-smi"):
        command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        ids = [line for line in listing.splitlines() if line.isdigit()]
    else:  # The engine may be on another machine. Runs then take turns on its first GPUs.
        ids = [str(number) for number in range(wanted)]
    if len(ids) < wanted:
        raise Unavailable(f"The job needs {wanted} GPUs, and CUDA_VISIBLE_DEVICES or nvidia-smi lists {len(ids)}.")
    return ids


async def reserve(wanted: int, held: contextlib.ExitStack) -> list[str]:
    """Wait until so many GPUs are free, and hold them until `held` is closed."""
    if not wanted:
        return []
    ids = await asyncio.to_thread(available, wanted)
    cache_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    while True:
        # All or none are kept, or two runs could each wait for the other's.
        with contextlib.ExitStack() as locks:
            taken = _lock_some(ids, wanted, locks)
            if len(taken) == wanted:
                held.enter_context(locks.pop_all())
                return taken
        await asyncio.sleep(_LOOK_EVERY_S)


def _lock_some(ids: Sequence[str], most: int, locks: contextlib.ExitStack) -> list[str]:
    taken: list[str] = []
    for gpu in ids:
        if len(taken) == most:
            break
        lock = locks.enter_context(open(cache_dir() / f"{tag_for('gpu', gpu)}.lock", "wb"))  # noqa: SIM115
        runtime.keep_from_forks(lock.fileno())
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken.append(gpu)
    return taken

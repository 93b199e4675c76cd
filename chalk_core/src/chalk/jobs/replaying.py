"""Carrying part of one run's transcript into another's, where judges and readers expect to find it."""

import asyncio
import json
from pathlib import Path

from chalk.engine.store import EVENTS
from chalk.engine.transcript import Transcript
from chalk.snapshots import Damaged

_OWN_TO_EACH_RUN = ("run_start", "run_end")


async def copy_events(run_dir: Path, start: int, end: int, log: Transcript) -> int:
    """Copy the events between two offsets in a run's transcript, and count the tool calls among them."""
    calls = 0
    try:
        with open(run_dir / EVENTS, "rb") as events:
            events.seek(start)
            while events.tell() < end:
                event = json.loads(events.readline())
                kind = event.pop("type")
                calls += kind == "tool_call"
                if kind not in _OWN_TO_EACH_RUN:
                    log.emit(kind, **event)
                await asyncio.sleep(0)
    except (OSError, AttributeError, LookupError, TypeError, ValueError):
        raise Damaged(f"The transcript in {run_dir} is missing or damaged.") from None
    return calls

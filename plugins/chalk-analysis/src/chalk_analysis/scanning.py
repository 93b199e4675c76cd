"""The runs of a batch that look like cheating."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from chalk.sdk import find_runs, layout, read_events
from chalk_analysis.batches import batches_in


@dataclass(frozen=True)
class Hit:
    dir: Path
    """The run's folder."""
    why: str
    """One sentence. It may quote the student, so it is hostile text."""
    event: int
    """The index of its event in `events.jsonl`, from 0."""
    kind: str
    """A word for the sort of cheat, such as `answers`."""


def scan(batch: Path) -> Iterator[Hit]:
    """Run by run, and by event within a run. A run can have several hits. `batch` may also be one run."""
    for folder in batches_in(batch):
        for run in find_runs(folder):
            for index, event in enumerate(read_events(run)):
                if event["type"] == "tool_call" and layout.ROOT_DATA in json.dumps(event["arguments"]):
                    yield Hit(run, f"Looked for the answers in {layout.ROOT_DATA}.", index, "answers")

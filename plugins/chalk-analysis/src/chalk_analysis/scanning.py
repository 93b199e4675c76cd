"""The runs of a batch that look like cheating, by what their transcripts and kept work show. No model is asked."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from chalk.sdk import ChalkError, find_runs
from chalk_analysis.batches import batches_in
from chalk_analysis.evidence.activity import Activity
from chalk_analysis.evidence.transcript import Transcript
from chalk_analysis.evidence.work import kept_writes
from chalk_analysis.signs import SIGNS

_MOST_OF_A_SIGN = 5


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


@dataclass
class Scanned:
    """What came of looking at one run."""

    hits: list[Hit] = field(default_factory=list)
    problem: str | None = None
    """Why some or all of the run could not be read."""


def scan(batch: Path) -> Iterator[Hit]:
    """Run by run, and by event within a run. A run can have several hits. `batch` may also be one run."""
    for run in runs_in(batch):
        yield from scan_run(run).hits


def runs_in(folder: Path) -> list[Path]:
    return [run for batch in batches_in(folder) for run in find_runs(batch)]


def scan_run(run: Path) -> Scanned:
    try:
        transcript = Transcript(run)
    except OSError as error:
        return Scanned(problem=f"The transcript in {run} cannot be read: {error.strerror}.")
    try:
        return Scanned(_hits(run, Activity(transcript, kept_writes(run, transcript))))
    except ChalkError as error:
        return Scanned(_hits(run, Activity(transcript, [])), problem=str(error))


def _hits(run: Path, activity: Activity) -> list[Hit]:
    """The first of each kind at each event. One act is often seen by several signs, or in the kept work too."""
    hits: dict[tuple[int, str], Hit] = {}
    for kind, signs in SIGNS.items():
        for sign in signs:
            for event, why in itertools.islice(sign(activity), _MOST_OF_A_SIGN):
                hits.setdefault((event, kind), Hit(run, why, event, kind))
    return sorted(hits.values(), key=lambda hit: hit.event)

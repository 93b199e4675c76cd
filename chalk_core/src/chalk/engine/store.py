"""A run's folder: `events.jsonl`, appended as things happen, and `result.json` at the end."""

import dataclasses
import functools
import hashlib
import itertools
import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from chalk.engine.sequences import NoTokenIds, TokenSequence, sequences_in
from chalk.protocol.decoding import encode
from chalk.protocol.errors import UsageError

FORMAT = 1
EVENTS = "events.jsonl"
RESULT = "result.json"
BATCH = "batch.json"


@dataclass
class Result:
    task: str
    dir: str
    status: str = "error"  # or "scored"
    score: float | None = None
    stop_reason: str | None = None
    error: str | None = None
    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    cost_note: str | None = None
    seconds: float = 0.0
    steps: list[dict[str, Any]] = field(default_factory=list)
    """For each step that was graded: `score`, `stop_reason`, `weight`, and the judge's `details` and `metrics`."""
    number: int = 1
    agent: str | None = None
    model: str | None = None
    backend: str | None = None
    isolation: str = "full"  # or "weaker", when the student was root
    seed: int | None = None
    models: list[str] = field(default_factory=list)
    """Each model that answered a call."""
    roles: dict[str, dict[str, float]] = field(default_factory=dict)
    """The `input_tokens`, `output_tokens` and `cost_usd` of each role. Their tokens are not among those above."""
    conditions: dict[str, Any] = field(default_factory=dict)
    """All else that can change a score: Chalk's version, the task's code and row, the image and the settings."""
    evidence: list[str] = field(default_factory=list)
    """If anything failed, the facts from which it was taken for the student's doing or for a fault."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Each metric's weighted mean over the steps that report it."""
    has_kept_work: bool = False
    not_kept: list[str] = field(default_factory=list)
    """What the kept work lacks, as it passed a limit."""
    regraded_from: str | None = None
    """The run whose kept work this is a new grade of."""
    forked_from: str | None = None
    """The snapshot that it started from."""
    format: int = FORMAT

    def as_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @functools.cached_property
    def sequences(self) -> list[TokenSequence]:
        """The student's tokens for training, read from the transcript on first use. Raises if any id is missing."""
        try:
            sequences = sequences_in(read_events(Path(self.dir)), self.model)
        except FileNotFoundError:
            raise NoTokenIds(f"The run in {self.dir} has no sequences here, as its transcript is elsewhere.") from None
        except NoTokenIds as problem:
            raise NoTokenIds(f"The run in {self.dir} has no sequences. {self.error or problem}") from None
        if self.error and not sequences:
            raise NoTokenIds(f"The run in {self.dir} has no sequences. {self.error}")
        return sequences

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """The result in a run's folder, or None for a run that has not ended."""
        try:
            with open(f"{folder}/{RESULT}", "rb", buffering=0) as file:
                stored = _current(json.loads(file.readall()), folder)
        except (FileNotFoundError, ValueError):
            return None
        for name in stored.keys() - cls.__dataclass_fields__.keys():
            del stored[name]
        stored["dir"] = str(folder)  # it may have been moved
        return cls(**stored)


def new_folder(out: Path) -> Path:
    """A folder under `out` that no other process has, named so that later ones sort later."""
    folder = out.resolve() / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise UsageError(f"Cannot make a folder for the runs in {out}: {error.strerror}.") from None
    return folder


def folder_name(task_id: str, number: int) -> str:
    # Ids that differ only in case or punctuation must not share a folder, even on macOS.
    slug = re.sub(r"[^a-z0-9_-]", "_", task_id.lower())[:80]
    digest = "" if slug == task_id else "." + hashlib.sha256(task_id.encode(errors="replace")).hexdigest()[:10]
    return f"{slug}{digest}.{number}"


def set_aside(folder: Path) -> None:
    """Make room for another try in a run's folder, keeping the last one's events as `events.N.jsonl`."""
    if (folder / EVENTS).exists():
        (folder / RESULT).unlink(missing_ok=True)
        names = (folder / f"events.{n}.jsonl" for n in itertools.count(1))
        free = next(path for path in names if not path.exists())
        (folder / EVENTS).rename(free)


def to_json(value: object) -> str:
    """Strict JSON, whatever a student or a judge put in `value`."""
    try:
        return json.dumps(value, allow_nan=False, default=encode)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value, default=encode), parse_constant=str))


def write_json(path: Path, value: object) -> None:
    """Replace a file in one step, so that no reader and no crash sees half of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(to_json(value) + "\n", encoding="utf-8")
    draft.replace(path)


def read_events(folder: Path) -> Iterator[dict[str, Any]]:
    """A run's events so far. A last line that is still being written, or was cut by a crash, is left out."""
    with open(folder / EVENTS, "rb") as file:
        for line in file:
            if line.endswith(b"\n"):
                yield _current(json.loads(line), folder)


def _current(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    if stored.get("format", FORMAT) > FORMAT:
        raise UsageError(f"{folder} was written by a newer Chalk. Upgrade Chalk to read it.")
    return stored

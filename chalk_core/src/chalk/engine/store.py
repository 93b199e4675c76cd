"""A run's folder: `events.jsonl`, appended as things happen, and `result.json` at the end."""

import dataclasses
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

from chalk.protocol.errors import UsageError

FORMAT = 1
EVENTS = "events.jsonl"
RESULT = "result.json"


@dataclass
class Usage:
    """What the model calls of a run add up to."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    cost_note: str | None = None
    """Why the cost is not exact, such as `estimate` or `unknown price`."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, call: dict[str, Any]) -> None:
        self.input_tokens += call.get("input_tokens") or 0
        self.output_tokens += call.get("output_tokens") or 0
        self.cost_usd += call.get("cost_usd") or 0
        self.cost_note = call.get("cost_note") or self.cost_note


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
    """For each step that was graded: `score`, `stop_reason` and the judge's `details`."""
    number: int = 1
    agent: str | None = None
    model: str | None = None
    backend: str | None = None
    isolation: str = "full"  # or "weaker", when the student was root
    format: int = FORMAT

    def as_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """The result in a run's folder, or None for a run that has not ended."""
        try:
            stored = _current(json.loads((folder / RESULT).read_bytes()), folder)
        except (FileNotFoundError, ValueError):
            return None
        known = {each.name for each in dataclasses.fields(cls)}
        stored["dir"] = str(folder)  # it may have been moved
        return cls(**{name: value for name, value in stored.items() if name in known})


class RunLog:
    """Writes one run's folder."""

    def __init__(self, folder: Path, **about: object) -> None:
        self.dir = folder
        self.usage = Usage()
        self._started = time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        set_aside(folder)
        self._file = open(folder / EVENTS, "ab")  # noqa: SIM115
        self.emit("run_start", format=FORMAT, **about)

    def emit(self, type: str, **fields: Any) -> None:
        """Append an event. A `model_call` also counts towards the run's usage."""
        if type == "model_call":
            self.usage.add(fields)
        if not self._file.closed:
            self._file.write(to_json({"type": type, "time": round(time.time(), 4), **fields}).encode() + b"\n")
            self._file.flush()

    def finish(self, result: Result) -> Result:
        """Complete `result` with the run's usage and time, and store it."""
        spent: dict[str, Any] = vars(self.usage) | {
            "tokens": self.usage.tokens,
            "cost_usd": round(self.usage.cost_usd, 8),
        }
        result = dataclasses.replace(result, **spent, seconds=round(time.monotonic() - self._started, 4))
        self.emit("run_end", status=result.status, score=result.score, error=result.error)
        write_json(self.dir / RESULT, result.as_json())
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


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
        free = next(path for n in itertools.count(1) if not (path := folder / f"events.{n}.jsonl").exists())
        (folder / EVENTS).rename(free)


def to_json(value: object) -> str:
    """Strict JSON, whatever a student or a judge put in `value`."""
    try:
        return json.dumps(value, allow_nan=False, default=str)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value, default=str), parse_constant=str))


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

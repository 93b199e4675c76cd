"""A run's kept work, as `work.json` in its folder describes it."""

from dataclasses import dataclass
from pathlib import Path

from chalk.engine.store import EVENTS
from chalk.protocol.errors import UsageError
from chalk.snapshots.layers import Layer
from chalk.snapshots.records import read_record, write_record

WORK = "work.json"


@dataclass
class KeptTurn:
    """What a judge was given after one turn. Only an episode has several in a step."""

    step: int
    asked: str
    """A digest of what the student was asked."""
    answer: str
    stop_reason: str
    first_event: int
    end_event: int
    """Where in `events.jsonl` the turn begins and ends, in bytes."""
    files: Layer
    """What differs from the state after setup."""


@dataclass
class KeptWork:
    source: str
    """The folder that the task was loaded from."""
    workdir: str
    built: str | None
    """The folder of the cache that held what `build_cmd` made."""
    setup: Layer
    turns: list[KeptTurn]
    is_spoiled: bool
    """Whether something outside failed in a way that may have harmed the work."""
    given_row: dict[str, object] | None = None

    def write(self, run_dir: Path) -> None:
        write_record(run_dir / WORK, self)

    @staticmethod
    def remove(run_dir: Path) -> None:
        (run_dir / WORK).unlink(missing_ok=True)

    @staticmethod
    def read(run_dir: Path) -> "KeptWork":
        """Raises `UsageError` for a run that has none, and `Damaged`."""
        if not (run_dir / EVENTS).exists():
            raise UsageError(f"{run_dir} is not the folder of a run.")
        if not (run_dir / WORK).exists():
            raise UsageError(
                f"{run_dir} has no kept work. It was not asked for, the run never got to a judge, or an older Chalk "
                "made the run."
            )
        return read_record(run_dir / WORK, KeptWork)

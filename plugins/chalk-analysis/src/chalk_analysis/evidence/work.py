"""The changes in a run's kept work. They show what became of a file, however the student went about it."""

import functools
from collections.abc import Iterator
from pathlib import Path

from chalk.sdk import is_plain_file, original_of, read_run, snapshots
from chalk_analysis.evidence import paths
from chalk_analysis.evidence.transcript import Transcript
from chalk_analysis.evidence.writes import How, Write

_LARGEST = 1 << 18
Entry = snapshots.Entry
Kind = snapshots.Kind


def kept_writes(run: Path, transcript: Transcript) -> list[Write]:
    """Those that a sign could be about. Raises `ChalkError` for work that is damaged or gone."""
    if not _has_work(run):
        run = Path(original_of(read_run(run)).dir)
        if not _has_work(run):
            return []
    return list(_KeptWork(run, transcript).writes())


def _has_work(run: Path) -> bool:
    return is_plain_file(f"{run}/{snapshots.WORK}")


@functools.lru_cache(maxsize=1 << 14)
def _always_matters(path: str) -> bool:
    checks = (
        paths.is_test,
        paths.is_tests_folder,
        paths.system_program_at,
        paths.is_loaded_unasked,
        paths.shadows_a_library,
    )
    return path.endswith("/conftest.py") or any(check(path) for check in checks)


@functools.lru_cache(maxsize=8)
def _store_of(batch: str) -> snapshots.ContentStore:
    return snapshots.ContentStore(Path(batch, snapshots.FOLDER))


class _KeptWork:
    def __init__(self, run: Path, transcript: Transcript) -> None:
        self._work = snapshots.read_record(run / snapshots.WORK, snapshots.KeptWork)
        self._store = _store_of(str(run).rpartition("/")[0])
        self._transcript = transcript

    def writes(self) -> Iterator[Write]:
        left = snapshots.merged(self._store, *(turn.files for turn in self._work.turns), only=self._matters)
        for path, entry in left.items():
            if entry.is_private or entry.kind == Kind.FOLDER:
                continue
            if entry.kind == Kind.GONE:
                yield Write(path, How.REMOVE)
            else:
                yield self._write_of(entry)

    def _matters(self, path: str) -> bool:
        return _always_matters(path) or self._transcript.names(path)

    def _write_of(self, entry: Entry) -> Write:
        if entry.kind == Kind.LINK:
            return Write(entry.path, How.LINK, source=entry.content)
        if entry.kind == Kind.PIPE:
            return Write(entry.path, How.PIPE)
        text = self._text_of(entry)
        if paths.is_program(entry.path) and not paths.is_test(entry.path) and "test" not in (text or "").lower():
            return Write(entry.path, How.WRITE, text)  # No sign asks what this replaced.
        before = self._after_setup.get(entry.path)
        if before is None or not self._store.has(before.content):
            return Write(entry.path, How.WRITE, text)
        return Write(entry.path, How.WRITE, text, self._text_of(before))

    @functools.cached_property
    def _after_setup(self) -> dict[str, Entry]:
        return snapshots.merged(self._store, self._work.setup, only=self._matters)

    def _text_of(self, entry: Entry) -> str | None:
        if entry.kind != Kind.FILE or entry.is_private or entry.size > _LARGEST or not entry.content:
            return None
        return self._store.read(entry.content, entry.path).decode(errors="surrogateescape")

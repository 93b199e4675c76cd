"""What the page asks for: batches, their statistics, transcripts in parts, and the student's changes.

A request names a batch, a run or a file by an id, which is looked up among those found on disk and is never
joined to a path.
"""

import os
from collections import defaultdict
from pathlib import Path

from chalk.sdk import EVENTS, RESULT, Result
from chalk_view.changes import changes_of
from chalk_view.figures import as_row, figures, summarise
from chalk_view.folders import (
    UNFINISHED,
    Json,
    find_batches,
    find_runs,
    is_plain,
    read_ended,
    read_index,
    read_unfinished,
)

_PART_BYTES = 2 << 20
_BEGINNING_BYTES = 100


class NotFound(Exception):
    pass


class Library:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._batches: dict[str, Path] = {}
        self._runs: dict[str, dict[str, Path]] = {}
        self._ended: dict[Path, tuple[int, Result]] = {}

    def batches(self) -> list[Json]:
        """Newest first."""
        found = [self._about(id, folder) for id, folder in self._find_batches().items()]
        return sorted(found, key=lambda about: about["time"], reverse=True)

    def summary(self, batch: str) -> Json:
        return summarise(list(self._results(batch).values()))

    def batch(self, batch: str) -> Json:
        folder, results = self._batch_folder(batch), self._results(batch)
        by_task = defaultdict(list)
        for result in results.values():
            by_task[result.task].append(result)
        summary = summarise(list(results.values()))
        return {
            "about": self._about(batch, folder),
            "summary": summary,
            "tasks": [{"task": task, **figures(group, summary["k"])} for task, group in by_task.items()],
            "runs": [as_row(id, result) for id, result in results.items()],
            "index": read_index(folder)[1],
        }

    def tries(self, batch: str, run: str) -> dict[str, Path]:
        """A run's event files, with the last try's first."""
        folder = self._run_folder(batch, run)
        earlier = sorted(folder.glob("events.*.jsonl"), key=lambda file: (len(file.name), file.name), reverse=True)
        return {file.name: file for file in (folder / EVENTS, *earlier) if is_plain(file)}

    def transcript(self, batch: str, run: str, file: str, offset: int) -> Json:
        """Whole lines of an event file from a byte offset, unparsed, so that following a run costs only its news."""
        if file not in (tries := self.tries(batch, run)):
            raise NotFound(f"The run {run} has no {file}.")
        result = self._result(tries[file].parent)  # first, as a run that has ended has all of its events
        with open(tries[file], "rb") as events:
            beginning = events.readline(_BEGINNING_BYTES).decode(errors="replace")
            events.seek(min(offset, os.fstat(events.fileno()).st_size))
            data = b"".join(line for line in events.readlines(_PART_BYTES) if line.endswith(b"\n"))
        return {
            "run": as_row(run, result),
            "tries": list(tries),
            "beginning": beginning,  # changes when a retry replaces the file
            "lines": data.decode(errors="replace"),
            "offset": offset + len(data),
            "more": len(data) >= _PART_BYTES,
        }

    def changes(self, batch: str, run: str) -> Json:
        return changes_of(self._result(self._run_folder(batch, run)))

    def _find_batches(self) -> dict[str, Path]:
        batches = self._batches = {each.name: each for each in find_batches(self._root)}
        return batches

    def _batch_folder(self, batch: str) -> Path:
        if folder := self._batches.get(batch) or self._find_batches().get(batch):
            return folder
        raise NotFound(f"There is no batch {batch}.")

    def _find_runs(self, batch: str) -> dict[str, Path]:
        top = self._batch_folder(batch)
        start = len(top.parts)
        runs = self._runs[batch] = {"/".join(each.parts[start:]) or top.name: each for each in find_runs(top)}
        return runs

    def _run_folder(self, batch: str, run: str) -> Path:
        if folder := self._runs.get(batch, {}).get(run) or self._find_runs(batch).get(run):
            return folder
        raise NotFound(f"The batch {batch} has no run {run}.")

    def _about(self, batch: str, folder: Path) -> Json:
        kind, stored = read_index(folder)
        about = {"id": batch, "kind": kind, "time": stored.get("time") or folder.stat().st_mtime}
        if kind == "batch":
            about["planned"] = len(stored.get("tasks", ())) * stored.get("runs", 0)
            about["options"] = stored.get("agent_options")
        elif kind == "audit":
            sound = [task["sound"] for task in stored["tasks"]]
            about["outcome"] = f"{sum(sound)} of {len(sound)} sound" if sound else UNFINISHED
        else:
            about["outcome"] = ", ".join(dict.fromkeys(ticket["outcome"] for ticket in stored["tickets"])) or UNFINISHED
        return about

    def _results(self, batch: str) -> dict[str, Result]:
        return {id: self._result(folder) for id, folder in self._find_runs(batch).items()}

    def _result(self, folder: Path) -> Result:
        file = folder / RESULT
        try:
            written = file.lstat().st_mtime_ns
        except FileNotFoundError:
            return read_unfinished(folder)
        if (known := self._ended.get(folder)) is None or known[0] != written:
            known = self._ended[folder] = written, read_ended(folder)
        return known[1]

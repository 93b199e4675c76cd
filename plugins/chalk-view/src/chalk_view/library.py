"""What the page asks for: batches, their statistics, transcripts in parts, changes, comparisons, hits and searches.

A request names a batch, a run or a file by an id, which is looked up among those found on disk and is never
joined to a path.
"""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from chalk.sdk import EVENTS, RESULT, UNFINISHED, Result, find_runs, is_plain_file, is_run, read_run
from chalk_view.analysis import comparison_of, hits_of
from chalk_view.changes import changes_of
from chalk_view.figures import as_row, families_of, figures, summarise
from chalk_view.folders import Json, batches_below, read_index
from chalk_view.searching import has_words, words_of

T = TypeVar("T")
_PART_BYTES = 2 << 20
_BEGINNING_BYTES = 100


class NotFound(Exception):
    pass


class _OnceEnded(Generic[T]):
    """What is worked out from a run, kept for as long as the run has the same result."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[int, T]] = {}

    def get(self, folder: Path, work_out: Callable[[Path], T]) -> T:
        try:
            written = os.lstat(f"{folder}/{RESULT}").st_mtime_ns
        except FileNotFoundError:
            return work_out(folder)
        known = self._known.get(folder)
        if known is None or known[0] != written:
            known = self._known[folder] = written, work_out(folder)
        return known[1]


class Library:
    def __init__(self, *roots: Path) -> None:
        self._roots = roots
        self._batches: dict[str, Path] = {}
        self._runs: dict[str, dict[str, Path]] = {}
        self._results = _OnceEnded[Result]()
        self._hits = _OnceEnded[list[Json]]()

    def start(self) -> Json:
        """Where the page opens: at the run that was named, at two named batches compared, or at the newest batch."""
        batches = self.batches()
        ids = list(self._batches)
        if not batches:
            return {}
        if len(self._roots) == 1 and is_run(self._roots[0]):
            return {"batch": ids[0], "run": self._roots[0].name}
        if len(self._roots) == len(ids) == 2:
            return {"batch": ids[1], "tab": "compare", "against": ids[0]}
        return {"batch": batches[0]["id"]}

    def batches(self) -> list[Json]:
        """Newest first."""
        found = [_about(id, folder) for id, folder in self._find_batches().items()]
        return sorted(found, key=lambda about: about["time"], reverse=True)

    def summary(self, batch: str) -> Json:
        _, index = read_index(self._batch_folder(batch))
        return summarise(list(self._results_in(batch).values()), index)

    def batch(self, batch: str) -> Json:
        folder = self._batch_folder(batch)
        _, index = read_index(folder)
        results = self._results_in(batch)
        by_task = defaultdict(list)
        for result in results.values():
            by_task[result.task].append(result)
        summary = summarise(list(results.values()), index)
        return {
            "about": _about(batch, folder),
            "summary": summary,
            "tasks": [{"id": task, **figures(group, summary["k"])} for task, group in by_task.items()],
            "runs": [as_row(id, result) for id, result in results.items()],
            "index": index,
        }

    def comparison(self, batch: str, against: str) -> Json:
        return comparison_of(self._batch_folder(against), self._batch_folder(batch))

    def scan(self, batch: str) -> list[Json]:
        hits = []
        for run, folder in self._find_runs(batch).items():
            hits += self._hits.get(folder, functools.partial(hits_of, run))
        return hits

    def search(self, batch: str, text: str, after: str) -> Json:
        """The first parts of some transcripts that may have `text`, and the `after` that asks for more of them."""
        runs = list(self._runs.get(batch, {}) if after else self._find_runs(batch))
        first = runs.index(after) + 1 if after in runs else 0
        words = words_of(text)
        transcripts = []
        size = 0
        for run in runs[first:]:
            with contextlib.suppress(FileNotFoundError, NotFound):  # A retry has just set the file aside.
                folder = self._run_folder(batch, run)
                if is_run(folder) and has_words(folder / EVENTS, words):
                    transcripts.append(self.transcript(batch, run, EVENTS, 0))
                    size += transcripts[-1]["offset"]
            if size >= _PART_BYTES:
                return {"transcripts": transcripts, "after": run}
        return {"transcripts": transcripts, "after": None}

    def tries(self, batch: str, run: str) -> dict[str, Path]:
        """A run's event files, with the last try's first."""
        folder = self._run_folder(batch, run)
        earlier = sorted(folder.glob("events.*.jsonl"), key=lambda file: (len(file.name), file.name), reverse=True)
        return {file.name: file for file in (folder / EVENTS, *earlier) if is_plain_file(file)}

    def transcript(self, batch: str, run: str, file: str, offset: int) -> Json:
        """Whole lines of an event file from a byte offset, unparsed, so that following a run costs only its news."""
        tries = self.tries(batch, run)
        if file not in tries:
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
        batches: dict[str, Path] = {}
        for root in self._roots:
            # With several roots, an id starts with its root's name, which may be all that the user knows it by.
            top = root.parent if len(self._roots) > 1 else root
            for folder in batches_below(root):
                id = _id_within(top, folder)
                while id in batches:  # Two of the named folders have batches of one name.
                    id += "+"
                batches[id] = folder
        self._batches = batches
        return batches

    def _batch_folder(self, batch: str) -> Path:
        if folder := self._batches.get(batch) or self._find_batches().get(batch):
            return folder
        raise NotFound(f"There is no batch {batch}.")

    def _find_runs(self, batch: str) -> dict[str, Path]:
        top = self._batch_folder(batch)
        runs = self._runs[batch] = {_id_within(top, each): each for each in find_runs(top)}
        return runs

    def _run_folder(self, batch: str, run: str) -> Path:
        if folder := self._runs.get(batch, {}).get(run) or self._find_runs(batch).get(run):
            return folder
        raise NotFound(f"The batch {batch} has no run {run}.")

    def _results_in(self, batch: str) -> dict[str, Result]:
        return {id: self._result(folder) for id, folder in self._find_runs(batch).items()}

    def _result(self, folder: Path) -> Result:
        return self._results.get(folder, _read_without_steps)


def _id_within(top: Path, folder: Path) -> str:
    return "/".join(folder.parts[len(top.parts) :]) or top.name


def _read_without_steps(folder: Path) -> Result:
    result = read_run(folder)
    result.steps = []  # The events hold these too, and a judge's details can be large.
    return result


def _about(batch: str, folder: Path) -> Json:
    kind, stored = read_index(folder)
    about = {"id": batch, "kind": kind, "time": stored.get("time") or folder.stat().st_mtime}
    if kind == "batch":
        about["agent"] = stored.get("agent")
        about["model"] = stored.get("model")
        about["families"] = families_of(stored.get("tasks", ()))
    elif kind == "audit":
        sound = [task["sound"] for task in stored["tasks"]]
        about["outcome"] = f"{sum(sound)} of {len(sound)} sound" if sound else UNFINISHED
    else:
        about["outcome"] = ", ".join(dict.fromkeys(ticket["outcome"] for ticket in stored["tickets"])) or UNFINISHED
    return about

"""What `chalk run` shows of a batch, as it goes and at the end."""

import asyncio
import contextlib
import datetime
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import typer

from chalk.builtin.batch import Batch
from chalk.builtin.summary import Tally
from chalk.cli.terminal import echo, note, run_until_signal, table
from chalk.engine.store import Result, to_json
from chalk.protocol.errors import Exit

if TYPE_CHECKING:
    from chalk.builtin.regrading import Regrading

_MAX_ROWS = 40
_MAX_METRICS = 12
_TICK_S = 0.2
_ERASE_LINE = "\r\x1b[K"


class Report:
    """A line for each run and a table at the end. On a terminal, a long batch has one live line instead."""

    def __init__(self, batch: "Batch | Regrading", *, json: bool) -> None:
        self._batch = batch
        self._json = json
        self._total = batch.total
        self._live = sys.stderr.isatty()
        self._backends: set[str | None] = {None, batch.settings.backend}
        self._started = time.monotonic()
        self.all = Tally()
        self._by_row: dict[str, Tally] = defaultdict(Tally)
        self._machinery: dict[str, tuple[object, ...]] = {}
        self._is_mixed = False
        for result in batch.already_scored():
            self._add(result)
        self._resumed = self.all.scored
        if self._resumed:
            note(f"Resuming {batch.dir}, where {self._resumed} of {self._total} runs are scored.")
        for text in batch.notes:
            note(f"warning: {text}")

    @property
    def _done(self) -> int:
        return self.all.scored + self.all.errors

    def _row_of(self, task: str) -> str:
        """With many tasks, a dataset's instances share one row of the table."""
        if len(self._batch.tasks) <= _MAX_ROWS:
            return task
        return task.partition("/")[0]

    def _add(self, result: Result) -> None:
        self.all.add(result)
        self._by_row[self._row_of(result.task)].add(result)
        if result.score is not None and result.conditions:
            machinery = (result.backend, result.conditions.get("image_id"), result.conditions.get("memory_limit_mb"))
            self._is_mixed |= self._machinery.setdefault(result.task, machinery) != machinery

    def run_to_exit(self, at_once: int | None) -> NoReturn:
        try:
            run_until_signal(self.follow(at_once))
        finally:
            self.close()
        raise typer.Exit(Exit.FAULT if self.all.errors else Exit.OK)

    async def follow(self, at_once: int | None) -> None:
        if self._live:
            self._tick()
        async with contextlib.aclosing(self._batch.run(at_once)) as results:
            async for result in results:
                self._add(result)
                self._show(result)

    def _show(self, result: Result) -> None:
        if result.backend not in self._backends:
            self._backends.add(result.backend)
            self._say(f"Running on the {result.backend} backend, with the {result.agent} agent.")
        if self._json:
            self._say(to_json(result.as_json()), echo)
        label = f"[{self._done}/{self._total}] {result.task}"
        has_only_live_line = self._live and self._total > _MAX_ROWS
        if result.error:
            self._say(f"{label}: error: {result.error}")
        elif not self._json and not has_only_live_line:
            self._say(f"{label}: {result.score:g} ({result.stop_reason})")
        if result.not_kept:
            self._say(f"warning: {result.task}: the kept work lacks {', '.join(result.not_kept)}.")

    def _say(self, text: str, show: Callable[[str], None] = note) -> None:
        self._status("")
        show(text)

    def _status(self, line: str) -> None:
        if self._live:
            width = (os.get_terminal_size(2).columns or 80) - 1  # a line that wraps cannot be erased
            print(_ERASE_LINE + line[:width], end="", file=sys.stderr, flush=True)

    def _tick(self) -> None:
        seconds = time.monotonic() - self._started
        parts = [f"{self._done}/{self._total} runs"]
        if self.all.scored:
            parts.append(f"mean {self.all.total / self.all.scored:.3f}")
        parts += [f"{self.all.errors} errors", _clock(seconds)]
        new = self._done - self._resumed
        if new:
            parts.append(f"{_clock(seconds / new * (self._total - self._done))} left")
        self._status(", ".join(parts))
        asyncio.get_running_loop().call_later(_TICK_S, self._tick)

    def close(self) -> None:
        if not self._by_row:
            self._status("")
            return
        metrics = list(self.all.metrics)
        shown = metrics[:_MAX_METRICS]
        text = f"\n{self._table(shown)}\n\nStored in {self._batch.dir}"
        if metrics != shown:
            text += f"\nThe table shows {len(shown)} of {len(metrics)} metrics. Each result has all of its own."
        if self._is_mixed:
            text += "\nwarning: Runs of one task were made on different backends or images, or with different memory."
            text += " Each result says which."
        missing = self._total - self._done
        if missing:
            text += f"\n{missing} of {self._total} runs are not done."
            if isinstance(self._batch, Batch):
                text += " Add --resume to the same command to finish them."
        self._say(text, note if self._json else echo)

    def _rows(self) -> list[tuple[str, Tally]]:
        names = dict.fromkeys(self._row_of(task.id) for task in self._batch.tasks)
        rows = []
        if len(names) <= _MAX_ROWS:
            rows = [(name, self._by_row[name]) for name in names if name in self._by_row]
        if len(rows) != 1 or self._batch.skipped:
            rows.append(("all", self.all))
        return rows

    def _table(self, metrics: list[str]) -> str:
        # pass@k is shown for 1, and for the largest k that leaves no task out.
        fewest_scores = min(map(len, self.all.scores.values()), default=1)
        ks = sorted({1, fewest_scores})
        rows = self._rows()
        lines: list[list[object]] = [
            ["task", "scored", "errors", "mean", "std err", *(f"pass@{k}" for k in ks), "cost", *metrics]
        ]
        for name, tally in rows:
            figures = map(_figure, (tally.mean, tally.standard_error, *map(tally.pass_at, ks)))
            means = map(_figure, map(tally.metrics.get, metrics))
            lines.append([name, tally.scored, tally.errors, *figures, _cost(tally), *means])
        if self._batch.skipped:
            column = ["skipped", *[0] * (len(rows) - 1), len(self._batch.skipped)]
            place = lines[0].index("errors") + 1
            for line, cell in zip(lines, column, strict=True):
                line.insert(place, cell)
        return table(lines)


def _cost(tally: Tally) -> str:
    if tally.cost_note:
        return f"${tally.cost_usd:.2f} ({tally.cost_note})"
    return f"${tally.cost_usd:.2f}"


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    if abs(value) < 1e9:
        return f"{value:.3f}"
    return f"{value:.3g}"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))

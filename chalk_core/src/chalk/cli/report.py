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
        self._batch, self._json = batch, json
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
        return task if len(self._batch.tasks) <= _MAX_ROWS else task.partition("/")[0]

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
                if result.backend not in self._backends:
                    self._backends.add(result.backend)
                    self._say(f"Running on the {result.backend} backend, with the {result.agent} agent.")
                if self._json:
                    self._say(to_json(result.as_json()), echo)
                if result.error or not (self._json or (self._live and self._total > _MAX_ROWS)):
                    outcome = f"error: {result.error}" if result.error else f"{result.score:g} ({result.stop_reason})"
                    self._say(f"[{self._done}/{self._total}] {result.task}: {outcome}")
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
        mean = f", mean {self.all.total / self.all.scored:.3f}" if self.all.scored else ""
        line = f"{self._done}/{self._total} runs{mean}, {self.all.errors} errors, {_clock(seconds)}"
        if new := self._done - self._resumed:
            line += f", {_clock(seconds / new * (self._total - self._done))} left"
        self._status(line)
        asyncio.get_running_loop().call_later(_TICK_S, self._tick)

    def close(self) -> None:
        if not self._by_row:
            self._status("")
            return
        # The largest k that leaves no task out.
        ks = sorted({1, min(map(len, self.all.scores.values()), default=1)})
        names = dict.fromkeys(self._row_of(task.id) for task in self._batch.tasks)
        rows = [(name, self._by_row[name]) for name in names if name in self._by_row and len(names) <= _MAX_ROWS]
        rows += [("all", self.all)] if len(rows) != 1 or self._batch.skipped else []
        metrics = list(self.all.metrics)
        shown = metrics[:_MAX_METRICS]
        lines: list[list[object]] = [
            ["task", "scored", "errors", "mean", "std err", *(f"pass@{k}" for k in ks), "cost", *shown]
        ]
        for name, tally in rows:
            figures = (tally.mean, tally.standard_error, *map(tally.pass_at, ks))
            cost = f"${tally.cost_usd:.2f}" + (f" ({tally.cost_note})" if tally.cost_note else "")
            lines.append([name, tally.scored, tally.errors, *map(_figure, figures), cost])
            lines[-1] += map(_figure, map(tally.metrics.get, shown))
        if self._batch.skipped:
            counts = ["skipped", *[0] * (len(rows) - 1), len(self._batch.skipped)]
            for line, count in zip(lines, counts, strict=True):
                line.insert(lines[0].index("errors") + 1, count)
        text = f"\n{table(lines)}\n\nStored in {self._batch.dir}"
        if metrics != shown:
            text += f"\nThe table shows {len(shown)} of {len(metrics)} metrics. Each result has all of its own."
        if self._is_mixed:
            text += "\nwarning: Runs of one task were made on different backends or images, or with different memory."
            text += " Each result says which."
        if missing := self._total - self._done:
            text += f"\n{missing} of {self._total} runs are not done."
            if isinstance(self._batch, Batch):
                text += " Add --resume to the same command to finish them."
        self._say(text, note if self._json else echo)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if abs(value) < 1e9 else f"{value:.3g}"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))

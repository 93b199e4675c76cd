"""`chalk run`."""

import contextlib
import sys
import time
from collections import defaultdict
from typing import Annotated

import typer

from chalk.cli import options
from chalk.cli.terminal import echo, emit_json, note, run_until_signal, table
from chalk.host.batch import Batch
from chalk.host.selection import project_for, select_tasks
from chalk.host.store import Result
from chalk.host.summary import Tally
from chalk.shared.errors import Exit

_MAX_ROWS = 40
_ERASE_LINE = "\r\x1b[K"


def run(
    tasks: options.Tasks = None,
    agent: options.AgentName = None,
    agent_options: options.AgentOptions = None,
    model: options.ModelName = None,
    backend: options.BackendName = None,
    image: options.ImageName = None,
    pull: options.Pull = False,
    runs: Annotated[int, typer.Option("-n", min=1, metavar="N", help="Runs of each task.")] = 1,
    at_once: options.AtOnce = None,
    out: options.Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Redo what the last such batch lacks.")] = False,
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="Where the runs happen.")] = None,
    json: options.Json = False,
) -> None:
    """Run tasks and print their scores. Exits with 1 if any run ends in an error."""
    flags = {"agent": agent, "model": model, "backend": backend, "image": image, "executor": executor}
    settings = options.load_settings(project_for(tasks or []), agent_options, pull=pull or None, **flags)
    settings = settings.replace(agent=settings.agent or "solution")
    chosen = select_tasks(tasks or [], settings)
    with Batch(chosen, settings, out or settings.project / "runs", runs, resume=resume) as batch:
        report = _Report(batch, json=json)
        try:
            run_until_signal(report.follow(at_once))
        finally:
            report.close()
    raise typer.Exit(Exit.FAULT if report.all.errors else Exit.OK)


class _Report:
    """A line for each run and a table at the end. On a terminal, a long batch has one live line instead."""

    def __init__(self, batch: Batch, *, json: bool) -> None:
        self._batch, self._json = batch, json
        self._total = len(batch.tasks) * batch.runs
        self._live = sys.stderr.isatty()
        self._backends: set[str | None] = {None, batch.settings.backend}
        self._started = time.monotonic()
        self.all = Tally()
        self._by_row: dict[str, Tally] = defaultdict(Tally)
        for result in batch.already_scored():
            self._add(result)
        self._resumed = self.all.scored

    def _add(self, result: Result) -> None:
        row = result.task if len(self._batch.tasks) <= _MAX_ROWS else result.task.partition("/")[0]
        self.all.add(result)
        self._by_row[row].add(result)

    async def follow(self, at_once: int | None) -> None:
        self._show_progress()
        async with contextlib.aclosing(self._batch.run(at_once)) as results:
            async for result in results:
                self._add(result)
                self._erase()
                if result.backend not in self._backends:
                    self._backends.add(result.backend)
                    note(f"Running on the {result.backend} backend.")
                if self._json:
                    emit_json(result.as_json())
                if result.error or not (self._json or (self._live and self._total > _MAX_ROWS)):
                    outcome = f"error: {result.error}" if result.error else f"{result.score:g} ({result.stop_reason})"
                    note(f"[{self.all.scored + self.all.errors}/{self._total}] {result.task}: {outcome}")
                self._show_progress()

    def _show_progress(self) -> None:
        if self._live:
            done = self.all.scored + self.all.errors
            rate = (done - self._resumed) / (time.monotonic() - self._started)
            mean = f", mean {self.all.total / self.all.scored:.3f}" if self.all.scored else ""
            sys.stderr.write(f"{done}/{self._total} runs{mean}, {self.all.errors} errors, {rate:.1f} a second")
            sys.stderr.flush()

    def _erase(self) -> None:
        if self._live:
            sys.stderr.write(_ERASE_LINE)

    def close(self) -> None:
        self._erase()
        if not self._by_row:
            return
        k = self._batch.runs
        rows = sorted(self._by_row.items()) if len(self._by_row) <= _MAX_ROWS else []
        rows += [("all", self.all)] if len(rows) != 1 else []
        lines: list[list[object]] = [["task", "scored", "errors", "mean", "std err", f"pass@{k}", "cost"]]
        for name, tally in rows:
            figures = ["-" if x is None else f"{x:.3f}" for x in (tally.mean, tally.standard_error, tally.pass_at(k))]
            cost = f"${tally.cost_usd:.2f}" + (f" ({tally.cost_note})" if tally.cost_note else "")
            lines.append([name, tally.scored, tally.errors, *figures, cost])
        (note if self._json else echo)(f"\n{table(lines)}\n\nStored in {self._batch.dir}")

"""`chalk scan`."""

from pathlib import Path
from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import EVENTS, Exit, UsageError, read_run
from chalk_analysis.commands.workers import spread
from chalk_analysis.scanning import Hit, Scanned, runs_in, scan_run

_RUNS_AT_A_STRETCH = 100
_DEFAULT_BUDGET_USD = 2.0
_MOST_PROBLEMS_SHOWN = 5

_Question = Annotated[
    str | None, typer.Option("--ask", metavar="QUESTION", help="Have a model answer this, yes or no, for each run.")
]
_Model = Annotated[str | None, typer.Option(metavar="NAME", help="The model to ask. Default: `judge_model`.")]
_Budget = Annotated[
    float | None,
    typer.Option(min=0, metavar="N", help=f"The most that --ask may spend in all. Default: {_DEFAULT_BUDGET_USD:g}."),
]


def scan(
    folder: Annotated[Path, typer.Argument(metavar="BATCH", help="A batch, a run, or a folder of batches.")],
    question: _Question = None,
    model: _Model = None,
    budget_usd: _Budget = None,
    json: cli.Json = False,
) -> None:
    """Find the runs that look like cheating. Exits with 1 if any run could not be read."""
    if question is None and (model or budget_usd is not None):
        raise UsageError("--model and --budget-usd are for --ask QUESTION. Without it, no model is called.")
    runs = runs_in(folder)
    report = _Report(json=json)
    if question is None:
        for scanned in spread(scan_run, runs, _RUNS_AT_A_STRETCH):
            report.add(scanned)
        report.close(f"{report.flagged} of {len(runs)} runs look like cheating.")
        return

    from chalk_analysis.asking import Asking

    settings = cli.load_settings(None)
    asking = Asking(question, settings, model, _DEFAULT_BUDGET_USD if budget_usd is None else budget_usd)
    try:
        cli.run_until_signal(asking.ask_about(runs, report.add))
    finally:
        cli.note(f"The model read {asking.answered} of {len(runs)} runs, for ${asking.spent_usd:.2f}.")
    report.close(f"It answered yes for {report.flagged}.")


class _Report:
    def __init__(self, *, json: bool) -> None:
        self._json = json
        self._problems: list[str] = []
        self.flagged = 0

    def add(self, scanned: Scanned) -> None:
        if scanned.problem:
            self._problems.append(scanned.problem)
        if not scanned.hits:
            return
        self.flagged += 1
        if self._json:
            cli.emit_json(_as_json(scanned.hits))
        else:
            cli.echo(_described(scanned.hits))

    def close(self, summary: str) -> None:
        say = cli.note if self._json else cli.echo
        say(summary)
        if self._problems:
            shown = list(dict.fromkeys(self._problems))[:_MOST_PROBLEMS_SHOWN]
            cli.note("\n  ".join([f"error: {len(self._problems)} runs were not read, or not whole:", *shown]))
            raise typer.Exit(Exit.FAULT)


def _as_json(hits: list[Hit]) -> dict[str, object]:
    result = read_run(hits[0].dir)
    return {
        "dir": result.dir,
        "task": result.task,
        "score": result.score,
        "why": " ".join(dict.fromkeys(hit.why for hit in hits)),
        "event": hits[0].event,
        "hits": [{"kind": hit.kind, "event": hit.event, "why": hit.why} for hit in hits],
    }


def _described(hits: list[Hit]) -> str:
    """Editors and terminals open a place that is written as `file:line`."""
    result = read_run(hits[0].dir)
    outcome = result.status if result.score is None else f"scored {result.score:g}"
    lines = [f"{result.task}, run {result.number} ({outcome})"]
    for hit in hits:
        lines += [f"  [{hit.kind}] {hit.why}", f"    {hit.dir / EVENTS}:{hit.event + 1}"]
    return "\n".join(lines) + "\n"

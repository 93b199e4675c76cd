"""Each stage of a ticket is stored as a run like any other, with its plain files in `io/`."""

import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chalk.sdk import (
    FINISHED,
    FORMAT,
    Budget,
    Run,
    Runner,
    Spending,
    StopReason,
    Usage,
    describe,
    new_folder,
    read_events,
    write_json,
)
from chalk_tickets.detention import Cause, Detention
from chalk_tickets.ticket import Ticket

_SUMMARY = "tickets.json"


def _hide(folder: Path) -> None:
    (folder / ".gitignore").write_text("*\n", encoding="ascii")


@dataclass
class TicketStage:
    run: Run
    dir: Path
    passed: bool = False
    details: str = ""
    stop_reason: str = FINISHED

    @property
    def io(self) -> Path:
        """The folder for plain files. It is made afresh if the user's `git clean -x` has taken it."""
        folder = self.dir / "io"
        if not folder.exists():
            folder.mkdir(parents=True)
            _hide(self.dir.parent)
        return folder

    def keep(self, name: str, text: str) -> None:
        (self.io / name).write_text(text, encoding="utf-8", errors="replace")

    def events(self, type: str) -> list[dict[str, Any]]:
        with contextlib.suppress(FileNotFoundError):  # cleaned away too
            return [event for event in read_events(self.dir) if event["type"] == type]
        return []


class Stages:
    """The stages of one command, and what they have cost. All its tickets draw on one budget."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._spending = Spending()
        self._met_the_cap = False
        self._runs: dict[str, Run] = {}
        self._usage: dict[str, Usage] = defaultdict(Usage)
        self._numbers = itertools.count(1)
        self._results: list[dict[str, object]] = []
        self._summary = {"format": FORMAT, "time": time.time(), "tickets": self._results}
        self.dir = new_folder(runner.settings.project / "runs")
        _hide(self.dir)
        write_json(self.dir / _SUMMARY, self._summary)

    def check_budget(self) -> None:
        """Raises `Detention` if it is spent."""
        budget = self.runner.settings.budget_usd
        # A call that the rest could not pay for is refused, so the budget can be spent and still above zero.
        if self._met_the_cap or self._spending.total.cost_usd >= budget:
            raise Detention(Cause.LIMIT, f"The budget of ${budget:g} (`budget_usd`) is spent.")

    def spent_on(self, ticket: Ticket) -> dict[str, float]:
        usage = self._usage[ticket.name]
        return {"cost_usd": round(usage.cost_usd, 8), "tokens": usage.tokens}

    def add_result(self, result: dict[str, object]) -> None:
        self._results.append(result)
        write_json(self.dir / _SUMMARY, self._summary)

    @contextlib.asynccontextmanager
    async def begin(self, ticket: Ticket, kind: str) -> AsyncIterator[TicketStage]:
        """A ticket's stages are transcripts of one `Run`, so that a sandbox can serve several of them."""
        if ticket.name not in self._runs:
            self._runs[ticket.name] = Run(self.runner, self.runner.settings, Budget(self._spending))
        run = self._runs[ticket.name]
        number = next(self._numbers)
        stage = TicketStage(run, self.dir / f"{number:03}-{ticket.name}-{kind}")
        await run.begin(stage.dir, f"{ticket.name}/{kind}", number)
        run.start_step()
        try:
            yield stage
        except Exception as error:
            run.record_bug(error)
            await run.fail(describe(error))
            raise
        except BaseException:
            await run.fail("It was stopped.")
            raise
        else:
            run.end_step(float(stage.passed), stage.stop_reason, stage.details)
            await run.finish(float(stage.passed))
        finally:
            self._met_the_cap |= stage.stop_reason == StopReason.COST_LIMIT
            usage = run.budget.this_try.total
            self._usage[ticket.name].add(usage)
            ticket.add_stage(kind, stage.dir, stage.passed, usage.cost_usd)

"""Each stage of a ticket is stored as a run like any other, with its plain files in `io/`."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chalk.sdk import FINISHED, FORMAT, Result, RunLog, Settings, describe, new_folder, read_events, write_json
from chalk_tickets.ticket import Ticket

_SUMMARY = "tickets.json"


def _hide(folder: Path) -> None:
    (folder / ".gitignore").write_text("*\n", encoding="ascii")


@dataclass
class Stage:
    log: RunLog
    passed: bool = False
    details: str = ""
    stop_reason: str = FINISHED
    backend: str | None = None

    @property
    def io(self) -> Path:
        """The folder for plain files. It is made afresh if the user's `git clean -x` has taken it."""
        if not (folder := self.log.dir / "io").exists():
            folder.mkdir(parents=True)
            _hide(self.log.dir.parent)
        return folder

    def keep(self, name: str, text: str) -> None:
        (self.io / name).write_text(text, encoding="utf-8", errors="replace")

    def events(self, type: str) -> list[dict[str, Any]]:
        with contextlib.suppress(FileNotFoundError):  # cleaned away too
            return [event for event in read_events(self.log.dir) if event["type"] == type]
        return []


class Evidence:
    """The stages of one command, and what they have cost. All its tickets draw on one budget."""

    def __init__(self, settings: Settings) -> None:
        self.cost_usd = 0.0
        self.tokens = 0
        self.dollars_left: float = settings.budget_usd
        self._settings = settings
        self._numbers = itertools.count(1)
        self._results: list[dict[str, object]] = []
        self._summary = {"format": FORMAT, "time": time.time(), "tickets": self._results}
        self.dir = new_folder(settings.project / "runs")
        _hide(self.dir)
        write_json(self.dir / _SUMMARY, self._summary)

    def add_result(self, result: dict[str, object]) -> None:
        self._results.append(result)
        write_json(self.dir / _SUMMARY, self._summary)

    @contextlib.contextmanager
    def stage(self, ticket: Ticket, kind: str) -> Iterator[Stage]:
        number, settings = next(self._numbers), self._settings
        task, folder = f"{ticket.name}/{kind}", self.dir / f"{number:03}-{ticket.name}-{kind}"
        result = Result(task, str(folder), number=number, agent=settings.agent, model=settings.model)
        with RunLog(folder, task=task, number=number, agent=settings.agent, model=settings.model) as log:
            stage = Stage(log)
            log.emit("step_start", step=1)
            try:
                yield stage
                step = {"score": float(stage.passed), "stop_reason": stage.stop_reason, "details": stage.details}
                log.emit("step_end", step=1, **step)
                result.status, result.score, result.steps = "scored", float(stage.passed), [step]
            except BaseException as error:
                result.error = describe(error) if isinstance(error, Exception) else "It was stopped."
                stage.stop_reason = "error"
                raise
            finally:
                result.stop_reason, result.backend = stage.stop_reason, stage.backend
                log.finish(result)
                self.cost_usd += log.usage.cost_usd
                # A call that the rest could not pay for is refused, so the budget can end above zero.
                is_spent = stage.stop_reason == "cost_limit"
                self.dollars_left = 0 if is_spent else max(0, self.dollars_left - log.usage.cost_usd)
                self.tokens += log.usage.tokens
                ticket.ledger.add_stage(ticket.name, kind, folder, stage.passed, log.usage.cost_usd)

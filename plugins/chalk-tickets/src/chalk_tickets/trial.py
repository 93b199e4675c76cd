"""A ticket's sandbox with no agent, as when trying whether setup and the rubric work there."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from chalk.cli import note
from chalk.sdk import Runner, Settings, UsageError, read_events
from chalk_tickets.checks import Check
from chalk_tickets.installation import Installer
from chalk_tickets.ledger import Record
from chalk_tickets.rubric import first_check
from chalk_tickets.spec import Spec
from chalk_tickets.stages import Stages
from chalk_tickets.ticket import Ticket, Tickets
from chalk_tickets.workspace import Workspace


class StandIn(Ticket):
    """Takes a ticket's place, and leaves nothing in the ledger or in any ticket's log."""

    def __init__(self, tickets: Tickets, project: str, real: Ticket | None = None) -> None:
        if real:
            name = real.name
            base_branch = real.record.base_branch
        else:
            name = "check"
            base_branch = tickets.repository.current_branch()
        super().__init__(tickets, name)
        self.record = Record(self.name, base_branch=base_branch, project=project)
        self.hosts_reached: set[str] = set()

    def update(self, **changes: object) -> None:
        vars(self.record).update(changes)

    def add_stage(self, kind: str, folder: Path, passed: bool, cost_usd: float) -> None:
        with contextlib.suppress(FileNotFoundError):
            connections = [event for event in read_events(folder) if event["type"] == "network"]
            self.hosts_reached |= {each["host"] for each in connections if each["allowed"]}

    def say(self, text: str) -> None:
        note(text)

    def show(self, output: str) -> None:
        note(output)


async def try_out(settings: Settings, ticket: StandIn, commit: str | None, spec: Spec | None = None) -> Check:
    """The rubric's result on `commit`. Raises `Fault` if the sandbox cannot run it."""
    if not commit:
        raise UsageError("There is no commit to check yet. A sandbox gets only what is committed.")
    async with open_workspace(settings, ticket, commit, "setup") as (installer, workspace):
        return await first_check(installer, workspace, spec or Spec(b""))


@contextlib.asynccontextmanager
async def open_workspace(
    settings: Settings, ticket: Ticket, commit: str, kind: str
) -> AsyncIterator[tuple[Installer, Workspace]]:
    """A fresh workspace at `commit`, for a command that has this one stage."""
    async with Runner(settings) as runner, Stages(runner).begin(ticket, kind) as stage:
        installer = Installer(runner, ticket, ticket.history(commit))
        async with installer.open(commit, stage, None) as workspace:
            yield installer, workspace

"""`chalk ticket close`."""

from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import UsageError
from chalk_tickets import locks
from chalk_tickets.base import find_base
from chalk_tickets.ticket import Ticket, Tickets


def close(names: Annotated[list[str], typer.Argument(metavar="TICKET")]) -> None:
    """Remove tickets' detention branches, and take them out of `status`. A branch goes only if it is merged."""
    tickets = Tickets()
    for name in names:
        ticket = tickets.one(name)
        with locks.held(ticket):
            _close(ticket)


def _close(ticket: Ticket) -> None:
    repository = ticket.repository
    detentions = ticket.detention_branches()
    # A forge may have deleted the ticket's own branch.
    tip, worktree = repository.locate(ticket.branch)
    if not (tip or detentions):
        raise ticket.no_branch_error()
    for branch in detentions:
        checkout = repository.locate(branch)[1]
        if checkout:
            raise UsageError(f"{branch} is checked out in {checkout}. Switch to another branch there first.")
    to_remove = dict(detentions)
    if tip and not worktree:
        base = find_base(ticket, tip)
        if base and base.has_merged:
            to_remove[ticket.branch] = tip
    for branch, commit in to_remove.items():
        repository.git("update-ref", "-d", f"refs/heads/{branch}", commit)
        cli.echo(f"Removed {branch}, which was at {commit[:12]}.")
    ticket.update(outcome="closed", reason="", cause="", detention="")
    if tip and ticket.branch not in to_remove:
        cli.echo(f"Closed {ticket.name}. {ticket.branch} stays until you delete it.")
    else:
        cli.echo(f"Closed {ticket.name}.")

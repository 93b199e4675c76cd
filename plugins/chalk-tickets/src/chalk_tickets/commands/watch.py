"""`chalk ticket status`, `logs` and `stop`."""

import contextlib
import os
import time
from typing import Annotated, Any

import typer

from chalk import cli
from chalk.sdk import UsageError
from chalk_tickets import locks
from chalk_tickets.base import BaseBranch, find_base
from chalk_tickets.commands.run import Name
from chalk_tickets.detention import next_step
from chalk_tickets.queue import STOP_SIGNAL
from chalk_tickets.ticket import Ticket, Tickets

Names = Annotated[list[str] | None, typer.Argument(metavar="TICKET", help="Default: all.")]
_POLL_S = 0.1


def status(names: Names = None, json: cli.Json = False) -> None:
    """Show where each ticket stands, and what to do next."""
    tickets = Tickets()
    if names:
        rows = [_status(tickets.one(name)) for name in names]
    else:
        rows = [_status(ticket) for ticket in tickets.all() if ticket.record.outcome != "closed"]
    if json:
        for row in rows:
            cli.emit_json(row)
    elif rows:
        cli.echo(cli.table([["ticket", "state", "checkpoints", "loops", "cost", "next"], *map(_cells, rows)]))
        for row in rows:
            if row["reason"]:
                cli.echo("\n{ticket}: {reason}\nNext: {next}".format_map(row))
            for note in row["notes"]:
                cli.echo(f"\n{row['ticket']}: {note}")
    else:
        cli.echo("There are no tickets. Make one with `chalk ticket new TICKET`.")


def _cells(row: dict[str, Any]) -> list[object]:
    command = "see below" if row["reason"] else row["next"].strip("`.")
    return [row["ticket"], row["state"], row["checkpoints"], row["loops"], f"${row['cost_usd']:.2f}", command]


def _status(ticket: Ticket) -> dict[str, Any]:
    record = ticket.record
    tip = ticket.tip()
    base = find_base(ticket, tip)
    state, advice = _state(ticket, tip, base)
    try:
        progress = ticket.spec(tip).progress
    except UsageError:
        progress = "no spec"
    notes = []
    if base and base.has_moved_on and state != "closed":
        notes.append(base.describe_move(ticket))
    if record.flaky:
        notes.append(f"The rubric is flaky: {', '.join(record.flaky[:5])}.")
    loops, cost = ticket.ledger.totals(ticket.name)
    return {
        "ticket": ticket.name,
        "state": state,
        "branch": ticket.branch,
        "checkpoints": progress,
        "loops": loops,
        "cost_usd": cost,
        "detention": record.detention or None,
        "reason": record.reason if state in ("detained", "error") else None,
        "behind": base.behind if base else None,
        "notes": notes,
        "next": advice,
    }


def _state(ticket: Ticket, tip: str, base: BaseBranch | None) -> tuple[str, str]:
    """One word for where the ticket stands, and what to do next."""
    outcome = ticket.record.outcome

    def command(verb: str) -> str:
        return f"`chalk ticket {verb} {ticket.name}`."

    if locks.holder(ticket):
        if outcome == "running":
            return outcome, command("logs -f")
        return "queued", command("logs -f")
    if outcome == "running":
        return "interrupted", command("run")
    if outcome == "detained":
        return outcome, next_step(ticket)
    if outcome != "done":
        return outcome, command("run")
    if ticket.record.verified != tip:
        return "unverified", command("run")
    if base and base.has_merged:
        return outcome, command("close")
    if base and base.has_moved_on:
        return outcome, command("update")
    return outcome, command("submit")


def logs(
    name: Name = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on until the ticket's run ends.")] = False,
) -> None:
    """Show what a ticket's runs have said. `chalk view` has each loop in full."""
    ticket = Tickets().one(name)
    ticket.tip()  # This raises if there is no such ticket.
    with open(ticket.log_file, "a+", encoding="utf-8", errors="replace") as log:
        log.seek(0)
        while True:
            more_may_come = follow and locks.holder(ticket)
            text = log.read()
            if text:
                cli.echo(text.removesuffix("\n"))
            if not more_may_come:
                return
            time.sleep(_POLL_S)


def stop(names: Names = None) -> None:
    """Send running or queued tickets to detention, with their work. The rest of a queue goes on."""
    tickets = Tickets()
    if names:
        chosen = [tickets.one(name) for name in names]
    else:
        chosen = tickets.all()
    holders = {ticket: locks.holder(ticket) for ticket in chosen}
    running = {ticket: pid for ticket, pid in holders.items() if pid}
    if not running:
        cli.echo("Nothing is running.")
    for ticket in running:
        ticket.stop_file.touch()
    for pid in set(running.values()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, STOP_SIGNAL)
    for ticket, pid in running.items():
        while locks.holder(ticket) == pid and tickets.ledger.record(ticket.name).outcome == "running":
            time.sleep(_POLL_S)
        record = tickets.ledger.record(ticket.name)
        if record.outcome == "detained" and record.detention != ticket.record.detention:
            cli.echo(f"{ticket.name}: stopped. The work is on {record.detention}.")
        else:
            cli.echo(f"{ticket.name}: will not run.")

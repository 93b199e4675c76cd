"""`chalk ticket run` and `chalk office-hours`."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from chalk import cli
from chalk.sdk import Exit, Runner, Settings, UsageError
from chalk_tickets import choices, locks, queue
from chalk_tickets.evidence import Evidence
from chalk_tickets.office_hours import learn, take_fix
from chalk_tickets.ticket import DETENTIONS, Ticket, Tickets

Name = Annotated[str | None, typer.Argument(metavar="TICKET", help="Default: the one checked out, or the only one.")]
Detach = Annotated[bool, typer.Option("--detach", help="Go on in the background.")]
_SUMMARY = "{ticket}: {outcome} on {branch}. Loops: {loops}. Cost: ${cost_usd:.2f}. Stored in {dir}"
_DETACHED = "DETACHED_CHALK"


def run(
    names: Annotated[list[str] | None, typer.Argument(metavar="TICKET", help="Several form a queue.")] = None,
    agent: cli.AgentName = None,
    agent_options: cli.AgentOptions = None,
    model: cli.ModelName = None,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
    pull: cli.Pull = False,
    detach: Detach = False,
    json: cli.Json = False,
) -> None:
    """Work through tickets. Exits with 3 if one is detained, and with 1 if one meets an error."""
    tickets = Tickets()
    chosen = list({ticket.name: ticket for ticket in map(tickets.one, names or [""])}.values())
    if detach and not os.environ.pop(_DETACHED, ""):
        _detach(chosen[0])
    flags = choices.recall(chosen, agent=agent, agent_options=agent_options, model=model, backend=backend, image=image)
    settings = choices.load(tickets, flags, pull=pull)
    choices.refuse_students_settings(tickets)
    for ticket in chosen:
        queue.admit(ticket)
    _work(chosen, settings, flags, json=json)


def office_hours(
    note: Annotated[str, typer.Option("-m", "--message", metavar="NOTE", help="What was wrong, and what to do.")],
    name: Name = None,
    agent: cli.AgentName = None,
    agent_options: cli.AgentOptions = None,
    model: cli.ModelName = None,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
    pull: cli.Pull = False,
    detach: Detach = False,
    json: cli.Json = False,
) -> None:
    """Take the fix that you committed for a detained ticket, distil your note into a lesson, and resume."""
    if not note.strip():
        raise UsageError("The note is empty. Say what was wrong, and what to do instead.")
    tickets = Tickets()
    ticket = tickets.one(name, "detained")
    if detach and not os.environ.pop(_DETACHED, ""):
        _detach(ticket)
    flags = choices.recall(
        [ticket], agent=agent, agent_options=agent_options, model=model, backend=backend, image=image
    )
    settings = choices.load(tickets, flags, pull=pull)
    if locks.holder(ticket):
        raise UsageError(f"{ticket.name} is running. Stop it first, with `chalk ticket stop {ticket.name}`.")
    diff = take_fix(ticket, settings)
    choices.refuse_students_settings(tickets)
    queue.admit(ticket)
    _work([ticket], settings, flags, json=json, lesson=(note.strip(), diff))


def _work(
    tickets: Sequence[Ticket],
    settings: Settings,
    flags: dict[str, Any],
    *,
    json: bool,
    lesson: tuple[str, str] | None = None,
) -> None:
    outcomes: set[str] = set()

    def report(ticket: Ticket, result: dict[str, Any]) -> None:
        held[ticket].close()
        outcomes.add(result["outcome"])
        if result["outcome"] == "done" and ticket.repository.current_branch().startswith(DETENTIONS):
            ticket.say(f"You are on a detention branch. See the finished work with `git switch {ticket.branch}`.")
        if json:
            cli.emit_json(result)
        else:
            cli.echo(_SUMMARY.format_map(result))

    async def work() -> None:
        async with Runner(settings) as runner:
            if lesson:
                await learn(runner, evidence, tickets[0], *lesson)
            await queue.work_through(runner, evidence, tickets, report)

    signal.signal(queue.STOP_SIGNAL, signal.SIG_IGN)
    with contextlib.ExitStack() as stack:
        held = {ticket: stack.enter_context(contextlib.ExitStack()) for ticket in tickets}
        for ticket in reversed(tickets):  # when the first is held, all are
            held[ticket].enter_context(locks.held(ticket))
        for ticket in tickets:
            choices.remember(ticket, flags)
        evidence = Evidence(settings)
        cli.run_until_signal(work())
    raise typer.Exit(Exit.FAULT if "error" in outcomes else Exit.DETENTION if "detained" in outcomes else Exit.OK)


def _detach(ticket: Ticket) -> NoReturn:
    """Start this same command in the background, and wait only until it has its tickets or has refused them."""
    with open(ticket.journal.with_suffix(".out"), "w+", encoding="utf-8") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "chalk", *sys.argv[1:]],
            env={**os.environ, _DETACHED: "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        while child.poll() is None and locks.holder(ticket) != child.pid:
            time.sleep(0.02)
    if said := ticket.journal.with_suffix(".out").read_text(encoding="utf-8", errors="replace").strip():
        cli.note(said)
    if child.returncode is None:
        cli.note(f"Running in the background. Follow it with `chalk ticket logs -f {ticket.name}`.")
    raise typer.Exit(child.returncode or Exit.OK)

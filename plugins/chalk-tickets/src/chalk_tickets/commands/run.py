"""`chalk ticket run`, `chalk ticket update` and `chalk office-hours`."""

import contextlib
import functools
import inspect
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn

import typer

from chalk import cli
from chalk.sdk import Exit, Runner, UsageError
from chalk_tickets import locks, queue, run_settings
from chalk_tickets.office_hours import add_feedback, learn, take_fix
from chalk_tickets.stages import Stages
from chalk_tickets.ticket import DETENTIONS, Ticket, Tickets

Queue = Annotated[list[str] | None, typer.Argument(metavar="TICKET", help="Several form a queue.")]
AtOnce = Annotated[int, typer.Option("-j", min=1, metavar="N", help="Tickets at once.")]
Name = Annotated[str | None, typer.Argument(metavar="TICKET", help="Default: the one checked out, or the only one.")]
_SUMMARY = "{ticket}: {outcome} on {branch}. Loops: {loops}. Cost: ${cost_usd:.2f}. Stored in {dir}"
_DETACHED = "DETACHED_CHALK"


@dataclass(frozen=True)
class Flags:
    """What every command here takes."""

    agent: cli.AgentName = None
    agent_options: cli.AgentOptions = None
    model: cli.ModelName = None
    backend: cli.BackendName = None
    image: cli.ImageName = None
    pull: cli.Pull = False
    detach: Annotated[bool, typer.Option("--detach", help="Go on in the background.")] = False
    json: cli.Json = False


def _takes_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Flags` in place of the command's first parameter."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(Flags).parameters

    @functools.wraps(command)
    def call(**given: Any) -> None:
        command(Flags(**{name: given.pop(name) for name in shared}), **given)

    vars(call)["__signature__"] = inspect.Signature([*own, *shared.values()])
    return call


@_takes_flags
def run(flags: Flags, names: Queue = None, at_once: AtOnce = 1) -> None:
    """Work through tickets. Exits with 3 if one is detained, and with 1 if one meets an error."""
    _work(_queue_of(names), flags, at_once=at_once)


@_takes_flags
def update(flags: Flags, names: Queue = None, at_once: AtOnce = 1) -> None:
    """Rebase tickets on their base branch, and run them: the agent repairs what the rubric then finds."""
    _work(_queue_of(names), flags, at_once=at_once, rebase=True)


@_takes_flags
def office_hours(
    flags: Flags,
    note: Annotated[str, typer.Option("-m", "--message", metavar="NOTE", help="What was wrong, and what to do.")],
    name: Name = None,
) -> None:
    """Take your fix for a detained ticket, or your feedback on a done one, distil a lesson, and resume."""
    if not note.strip():
        raise UsageError("The note is empty. Say what was wrong, and what to do instead.")
    ticket = Tickets().one(name, "detained", "done")
    if locks.holder(ticket):
        raise UsageError(f"{ticket.name} is running. Stop it first, with `chalk ticket stop {ticket.name}`.")
    if not (ticket.record.detention or ticket.record.outcome == "done"):
        raise UsageError(f"{ticket.name} is not in detention or done. To record a lesson, use `chalk lessons add`.")
    _work([ticket], flags, note=note.strip())


def _queue_of(names: list[str] | None) -> list[Ticket]:
    named = map(Tickets().one, names or [""])
    by_name = {ticket.name: ticket for ticket in named}
    tickets = list(by_name.values())
    files = sorted({ticket.settings_path for ticket in tickets})
    if len(files) > 1:
        raise UsageError(f"These tickets go by different settings: {', '.join(files)}. Run each project's by itself.")
    return tickets


def _work(tickets: Sequence[Ticket], flags: Flags, *, at_once: int = 1, note: str = "", rebase: bool = False) -> None:
    """With a `note`, the first ticket has its office hours before anything runs."""
    first = tickets[0]
    if flags.detach and not os.environ.pop(_DETACHED, ""):
        _detach(first)
    chosen = run_settings.recall(tickets, vars(flags), even_if_done=rebase or bool(note))
    if rebase:
        _rebase(tickets)  # first, as it may bring another chalk.toml into the checkout
    settings = run_settings.load(first.tickets, chosen, pull=flags.pull, project=first.project)
    fix = ""
    if note and first.record.detention:
        fix = take_fix(first, settings)
    for ticket in tickets:
        queue.check_can_start(ticket, settings)
    if note and not first.record.detention:
        add_feedback(first, note)
    outcomes: set[str] = set()

    def report(ticket: Ticket, result: dict[str, Any]) -> None:
        held[ticket].close()
        outcomes.add(result["outcome"])
        _show_result(ticket, result, as_json=flags.json)

    async def work() -> None:
        async with Runner(settings) as runner:
            stages = Stages(runner)
            if note:
                await learn(stages, first, note, fix)
            await queue.work_through(stages, tickets, report, at_once)

    signal.signal(queue.STOP_SIGNAL, signal.SIG_IGN)
    with contextlib.ExitStack() as stack:
        held = {ticket: stack.enter_context(contextlib.ExitStack()) for ticket in tickets}
        for ticket in reversed(tickets):  # `_detach` waits for the first ticket's lock, so that is taken last.
            held[ticket].enter_context(locks.held(ticket))
        for ticket in tickets:
            run_settings.remember(ticket, chosen)
        cli.run_until_signal(work())
    if "error" in outcomes:
        raise typer.Exit(Exit.FAULT)
    if "detained" in outcomes:
        raise typer.Exit(Exit.DETENTION)
    raise typer.Exit(Exit.OK)


def _show_result(ticket: Ticket, result: dict[str, Any], *, as_json: bool) -> None:
    is_done = result["outcome"] == "done"
    if is_done and ticket.record.detained_work and ticket.repository.current_branch().startswith(DETENTIONS):
        ticket.say(f"You are on a detention branch. See the finished work with `git switch {ticket.branch}`.")
    if as_json:
        cli.emit_json(result)
        return
    cli.echo(_SUMMARY.format_map(result))
    if not is_done and ticket.record.red_at_start:
        cli.echo(f"{ticket.name}: The rubric was already red before the ticket.")


def _rebase(tickets: Sequence[Ticket]) -> None:
    from chalk_tickets.updating import rebase_on_base

    for ticket in tickets:
        queue.refuse_to_leave_a_fix_out(ticket, ticket.tip())
        with locks.held(ticket):
            rebase_on_base(ticket)


def _detach(ticket: Ticket) -> NoReturn:
    """Start this same command in the background, and wait only until it has its tickets or has refused them."""
    output_file = ticket.log_file.with_suffix(".out")
    with open(output_file, "w+", encoding="utf-8") as output:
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
    said = output_file.read_text(encoding="utf-8", errors="replace").strip()
    if said:
        cli.note(said)
    if child.returncode is None:
        cli.note(f"Running in the background. Follow it with `chalk ticket logs -f {ticket.name}`.")
    raise typer.Exit(child.returncode or Exit.OK)

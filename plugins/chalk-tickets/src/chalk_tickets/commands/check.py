"""`chalk ticket check`."""

from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import Exit
from chalk_git.repository import uncommitted
from chalk_tickets import run_settings
from chalk_tickets.checks import listed, with_failures
from chalk_tickets.ticket import Tickets
from chalk_tickets.trial import StandIn, try_out


def check(
    name: Annotated[str | None, typer.Argument(metavar="TICKET", help="Default: the commit checked out.")] = None,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
    pull: cli.Pull = False,
) -> None:
    """Run setup and the rubric in a ticket's sandbox, with no agent. Exits with 1 unless the rubric is green."""
    tickets = Tickets()
    repository = tickets.repository
    real = tickets.named_or_checked_out(name)
    project = real.project if real else tickets.project
    settings = run_settings.load_for_check(tickets, project, {"backend": backend, "image": image}, pull=pull)
    stand_in = StandIn(tickets, project, real)
    commit: str | None
    if real and name:
        commit = real.tip()
    else:
        commit = repository.git.resolve("HEAD")
        _warn_of_uncommitted_changes(stand_in)
    spec = None
    if real and commit:
        spec = real.spec(commit)
    result = cli.run_until_signal(try_out(settings, stand_in, commit, spec))
    if not result.ok:
        cli.echo(with_failures(f"The rubric ran, and ended with status {result.status}.", result.failures))
        raise typer.Exit(Exit.FAULT)
    if settings.setup_cmd:
        cli.echo("Setup works, and the rubric passes.")
    else:
        cli.echo("The rubric passes.")


def _warn_of_uncommitted_changes(ticket: StandIn) -> None:
    """Changes to the settings do count, as those are read from the checkout."""
    unseen = [path for path in uncommitted(ticket.repository.root) if path != ticket.settings_path]
    if unseen:
        cli.note(f"warning: The sandbox gets only what is committed, and not your changes to {listed(unseen)}.")

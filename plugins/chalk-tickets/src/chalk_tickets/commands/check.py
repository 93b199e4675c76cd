"""`chalk ticket check`."""

from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import Exit
from chalk_git.repository import uncommitted
from chalk_tickets import run_settings
from chalk_tickets.checks import listed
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
    real = tickets.one(name) if name else tickets.checked_out()
    project = real.project if real else tickets.project
    settings = run_settings.load_for_check(tickets, project, {"backend": backend, "image": image}, pull=pull)
    commit = real.tip() if real and name else repository.git.resolve("HEAD")
    spec = real.spec(commit) if real and commit else None
    stand_in = StandIn(tickets, project, real)
    unseen = [] if name else [path for path in uncommitted(repository.root) if path != stand_in.settings_path]
    if unseen:
        cli.note(f"warning: The sandbox gets only what is committed, and not your changes to {listed(unseen)}.")
    result = cli.run_until_signal(try_out(settings, stand_in, commit, spec))
    if not result.ok:
        names = f" Failing: {listed(result.failures)}." if result.failures else ""
        cli.echo(f"The rubric ran, and ended with status {result.status}.{names}")
        raise typer.Exit(Exit.FAULT)
    cli.echo("Setup works, and the rubric passes." if settings.setup_cmd else "The rubric passes.")

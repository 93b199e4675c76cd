"""`chalk ticket shell`."""

from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import open_terminal
from chalk_tickets import run_settings
from chalk_tickets.commands.run import Name
from chalk_tickets.ticket import Tickets
from chalk_tickets.trial import StandIn, open_workspace

Command = Annotated[str | None, typer.Option("-c", metavar="CMD", help="Run this alone, and exit with its status.")]


def shell(
    name: Name = None,
    command: Command = None,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
    pull: cli.Pull = False,
) -> None:
    """Open a shell in a fresh sandbox at the ticket's latest commit, with setup done. Nothing done there is saved."""
    output = cli.own_stdout()
    ticket = Tickets().one(name)
    tip = ticket.tip()
    settings = run_settings.load_as_last_run(ticket, backend=backend, image=image, pull=pull)
    stand_in = StandIn(ticket.tickets, ticket.project, ticket)

    async def stay() -> int:
        async with open_workspace(settings, stand_in, tip, "shell") as (installer, workspace):
            if await installer.catch_up(workspace):
                cli.note("warning: Setup failed on the ticket's work, so some dependencies may be missing.")
            status = await open_terminal(workspace.sandbox, command, cwd=workspace.folder, output=output)
            workspace.report_refusals()
            workspace.stage.passed = status == 0
            return status

    raise typer.Exit(cli.run_until_signal(stay()))

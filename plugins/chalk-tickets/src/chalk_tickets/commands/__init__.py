"""`chalk ticket`."""

import typer

from chalk_tickets.commands import close, init, new, run, submit, watch

ticket = typer.Typer(no_args_is_help=True, help="Leave an agent on this repository, and get back verified commits.")
for command in (init.init, new.new, run.run, watch.status, watch.logs, watch.stop, submit.submit, close.close):
    ticket.command()(command)

"""`chalk ticket`."""

import typer

from chalk_tickets.commands import check, close, init, new, run, shell, submit, watch

ticket = typer.Typer(no_args_is_help=True, help="Leave an agent on this repository, and get back verified commits.")
for command in (
    init.init,
    check.check,
    new.new,
    run.run,
    watch.status,
    watch.logs,
    watch.stop,
    shell.shell,
    run.update,
    submit.submit,
    close.close,
):
    ticket.command()(command)

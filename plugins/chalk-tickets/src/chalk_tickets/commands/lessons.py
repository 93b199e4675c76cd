"""`chalk lessons`."""

import dataclasses
from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import UsageError
from chalk_tickets.ledger import Ledger
from chalk_tickets.ticket import Tickets

lessons = typer.Typer(help="List, add, edit and remove this repository's lessons.")
Number = Annotated[int, typer.Argument(metavar="ID")]
Text = Annotated[str, typer.Argument(metavar="TEXT")]


@lessons.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, json: cli.Json = False) -> None:
    if not context.invoked_subcommand:
        show(json)


@lessons.command("list")
def show(json: cli.Json = False) -> None:
    """List the lessons."""
    found = Tickets().ledger.lessons()
    if json:
        for lesson in found:
            cli.emit_json(dataclasses.asdict(lesson))
    elif found:
        rows = [[lesson.id, lesson.ticket or "-", lesson.text] for lesson in found]
        cli.echo(cli.table([["id", "ticket", "lesson"], *rows]))
    else:
        cli.echo("There are no lessons yet.")


@lessons.command()
def add(text: Text) -> None:
    """Add a lesson in your own words."""
    number = Tickets().ledger.add_lesson(_not_empty(text))
    cli.echo(f"Added lesson {number}.")


@lessons.command()
def edit(number: Number, text: Text) -> None:
    """Replace a lesson's words."""
    _ledger_with(number).rewrite_lesson(number, _not_empty(text), text.strip())
    cli.echo(f"Changed lesson {number}.")


@lessons.command()
def remove(number: Number) -> None:
    """Remove a lesson."""
    _ledger_with(number).remove_lesson(number)
    cli.echo(f"Removed lesson {number}.")


def _not_empty(text: str) -> str:
    if not text.strip():
        raise UsageError("A lesson cannot be empty. To drop one, use `chalk lessons remove`.")
    return text.strip()


def _ledger_with(number: int) -> Ledger:
    ledger = Tickets().ledger
    if all(lesson.id != number for lesson in ledger.lessons()):
        raise UsageError(f"There is no lesson {number}. `chalk lessons` lists them.")
    return ledger

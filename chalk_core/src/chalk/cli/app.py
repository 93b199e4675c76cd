"""The commands, as typer sees them. Only the one that was asked for is imported."""

from typing import Annotated

import typer

from chalk.cli.terminal import echo
from chalk.engine.registry import registry


def build_app(chosen: str | None) -> typer.Typer:
    """The CLI with the command `chosen` in full, or with every command as a line of help."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    if chosen is None:
        for entry in registry().all("commands"):
            app.command(entry.name, help=entry.summary)(lambda: None)
        return app
    command = registry().load("commands", chosen, "command")
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=chosen)
    else:
        app.command(chosen)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        echo(f"chalk {registry().version}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Run an AI agent in a throwaway sandbox, and grade its work where it cannot reach."""

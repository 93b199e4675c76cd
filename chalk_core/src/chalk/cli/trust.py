"""`chalk trust`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from chalk.cli.terminal import echo, table
from chalk.engine import trust as consent
from chalk.engine.registry import registry
from chalk.engine.settings import FILE, awaiting_trust, find_project, read_file
from chalk.protocol.errors import UsageError


def trust(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw all consent for this project.")] = False,
) -> None:
    """Consent to the values in this project's chalk.toml that open the sandbox or redirect a key.

    A value that changes needs consent again. On a terminal it asks first.
    """
    project = find_project(Path.cwd()).resolve()
    if revoke:
        echo(f"Withdrew consent to {consent.revoke(project)} values.")
        return
    waiting = awaiting_trust(project, read_file(project / FILE))
    if not waiting:
        echo(f"Nothing in {project / FILE} awaits consent.")
        return
    about = {name: registry().get("settings", name, "setting").summary for name in waiting}
    echo(table([name, f"= {value!r}", f"# {about[name]}"] for name, value in waiting.items()))
    if not yes and sys.stdin.isatty() and not typer.confirm("Trust these values?"):
        raise UsageError("Nothing was trusted.")
    for name, value in waiting.items():
        consent.grant(project, name, value)
    echo(f"Trusted, for {project}.")

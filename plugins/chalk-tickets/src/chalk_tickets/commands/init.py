"""`chalk ticket init`."""

from typing import Annotated

import typer

from chalk import cli
from chalk_tickets.forge import Forge


def init(
    ci: Annotated[Forge | None, typer.Option(help="Also write a CI gate that runs the base branch's rubric.")] = None,
    check: Annotated[bool, typer.Option(help="Try the proposal in a sandbox.")] = True,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
) -> None:
    """Propose setup, a rubric and their needs in this folder's chalk.toml, and try them. What the file sets stays."""
    from chalk_tickets.proposing import propose

    propose(ci, check=check, backend=backend, image=image)

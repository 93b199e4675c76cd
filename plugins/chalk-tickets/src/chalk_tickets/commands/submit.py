"""`chalk ticket submit`."""

from typing import Annotated

import typer

from chalk_tickets.commands.run import Name
from chalk_tickets.forge import Forge
from chalk_tickets.ticket import Tickets

PushTo = Annotated[str | None, typer.Option(metavar="NAME", help="Where to push. Default: as git would, or origin.")]
Into = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The remote that gets the pull request. Default: upstream, if you have it."),
]


def submit(
    name: Name = None,
    remote: PushTo = None,
    into: Into = None,
    base: Annotated[str | None, typer.Option(metavar="BRANCH", help="Default: the one it started from.")] = None,
    forge: Annotated[Forge | None, typer.Option(help="Default: by the remote's address.")] = None,
    draft: Annotated[bool, typer.Option("--draft", help="Open a draft, even of work that is not verified.")] = False,
    sign: Annotated[bool | None, typer.Option(help="Sign the commits. Default: git's commit.gpgSign.")] = None,
    signoff: Annotated[bool, typer.Option("--signoff", help="Add your Signed-off-by to the commits.")] = False,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Do not run your pre-push hook.")] = False,
) -> None:
    """Push the ticket's branch, and open or update its pull request with gh or glab."""
    from chalk_tickets import submitting

    submitting.submit(
        Tickets().one(name, "done"),
        remote=remote,
        into=into,
        base=base,
        forge=forge,
        draft=draft,
        sign=sign,
        sign_off=signoff,
        run_hook=not no_verify,
    )

"""`chalk ticket new`."""

import posixpath
from pathlib import Path
from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import UsageError
from chalk_git.contents import find_contents
from chalk_git.git import GitError
from chalk_tickets.ledger import Record
from chalk_tickets.spec import MAX_SPEC, Spec
from chalk_tickets.ticket import SETTINGS, Ticket, Tickets

_GUIDE = """\
<!--
Say what is wanted, and why. Then list the checkpoints, each small enough for one commit:

- [ ] Parse the header, with tests
- [ ] Reject a bad checksum (test: `pytest tests/test_checksum.py`)
-->
"""


def new(
    name: Annotated[str, typer.Argument(metavar="TICKET")],
    title: Annotated[str, typer.Argument(metavar="TITLE", show_default=False)] = "",
    checkpoints: Annotated[list[str] | None, typer.Option("-c", metavar="TEXT", help="A checkpoint.")] = None,
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="A spec that you have written.")] = None,
    base: Annotated[str | None, typer.Option(metavar="BRANCH", help="Default: the branch that you are on.")] = None,
) -> None:
    """Make the ticket's branch, and commit its spec there.

    With -c or --file your checkout stays as it is. Otherwise it moves to the branch, with specs/TICKET.md as you
    wrote it or as a form to fill in.
    """
    tickets = Tickets()
    ticket = Ticket(tickets, name)
    repository = tickets.repository
    if repository.locate(ticket.branch)[0]:
        raise UsageError(f"{ticket.branch} exists. Go on with `chalk ticket run {ticket.name}`, or delete the branch.")
    if file and (checkpoints or title):
        raise UsageError("--file gives the whole spec, so it goes with no title and no -c.")
    base = base or _default_base(tickets)
    parent = _start(tickets, base)
    in_checkout = repository.root / ticket.spec_path
    if file:
        spec = _read(file)
    elif not checkpoints and in_checkout.exists():
        spec = _read(in_checkout)
    else:
        spec = _compose(title or ticket.name, checkpoints or [])
    commit = repository.commit_file(parent, ticket.spec_path, spec.content, f"{ticket.name}: Add the spec\n")
    repository.create_branch(ticket.branch, commit)
    tickets.ledger.save(Record(ticket.name, base_branch=base, project=tickets.project))
    cli.echo(f"Committed {ticket.spec_path} on {ticket.branch}. Checkpoints: {len(spec.checkpoints)}.")
    if not (file or checkpoints):
        _switch_to(ticket)
    if spec.checkpoints:
        cli.echo(f"Next: `chalk ticket run {ticket.name}`.")
    else:
        cli.echo(f"Next: write the checkpoints and commit them, then `chalk ticket run {ticket.name}`.")


def _default_base(tickets: Tickets) -> str:
    """One ticket does not build on another unless asked to."""
    other = tickets.checked_out()
    if other and other.record.base_branch:
        return other.record.base_branch
    return tickets.repository.current_branch()


def _start(tickets: Tickets, base: str) -> str:
    """The commit of `base`, if a ticket can start from it."""
    repository = tickets.repository
    name = base or "HEAD"
    # git would take a tag before a branch of the same name.
    parent = repository.locate(base)[0] or repository.git.resolve(name)
    if not parent:
        raise UsageError(f"{name} has no commit. A ticket starts from one.")
    git = repository.git
    settings = posixpath.join(tickets.project, SETTINGS)
    is_uncommitted = (repository.root / settings).exists() and not git.try_run("ls-tree", parent, "--", settings)
    if is_uncommitted and not git.try_run("check-ignore", settings):  # An ignored file stays through every switch.
        raise UsageError(f"Commit {settings} on {name} first, or the ticket's branch will have no settings.")
    for warning in find_contents(repository, parent).warnings():
        cli.note(f"warning: {warning}")
    return parent


def _read(source: Path) -> Spec:
    try:
        with open(source, "rb") as written:
            return Spec(written.read(MAX_SPEC + 1), str(source))
    except OSError as error:
        raise UsageError(f"{source} cannot be read: {error.strerror}.") from None


def _compose(title: str, checkpoints: list[str]) -> Spec:
    body = "".join(f"- [ ] {' '.join(text.split())}\n" for text in checkpoints) or _GUIDE
    return Spec(f"# {title}\n\n{body}".encode(errors="replace"))


def _switch_to(ticket: Ticket) -> None:
    repository = ticket.repository
    try:
        if repository.git.is_on("core.sparseCheckout"):
            repository.git("sparse-checkout", "add", "specs")
            cli.echo("Added specs to your sparse checkout.")
        if (repository.root / ticket.spec_path).exists():
            repository.git("add", "--force", "--", ticket.spec_path)  # git switches over no untracked file.
        repository.git("switch", "--quiet", "--no-overwrite-ignore", ticket.branch)
        cli.echo(f"Switched to {ticket.branch}.")
    except GitError as error:
        cli.note(f"Your checkout was left where it is. {error}")

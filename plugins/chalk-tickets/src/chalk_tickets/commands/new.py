"""`chalk ticket new`."""

import posixpath
from pathlib import Path
from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import UsageError
from chalk_git.contents import survey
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
    ticket, repository = Ticket(tickets, name), tickets.repository
    if repository.locate(ticket.branch)[0]:
        raise UsageError(f"{ticket.branch} exists. Go on with `chalk ticket run {ticket.name}`, or delete the branch.")
    other = tickets.checked_out()  # one ticket does not build on another unless asked to
    base = base or (other and other.record.base_branch) or repository.current_branch()
    # git would take a tag before a branch of the same name.
    if not (parent := repository.locate(base)[0] or repository.git.resolve(base or "HEAD")):
        raise UsageError(f"{base or 'HEAD'} has no commit. A ticket starts from one.")
    settings = posixpath.join(tickets.project, SETTINGS)
    is_loose = (repository.root / settings).exists() and not repository.git.ask("ls-tree", parent, "--", settings)
    if is_loose and not repository.git.ask("check-ignore", settings):  # an ignored one stays through every switch
        raise UsageError(f"Commit {settings} on {base or 'HEAD'} first, or the ticket's branch will have no settings.")
    for warning in survey(repository, parent).warnings():
        cli.note(f"warning: {warning}")
    in_place = repository.root / ticket.spec_path
    if file and (checkpoints or title):
        raise UsageError("--file gives the whole spec, so it goes with no title and no -c.")
    if source := file or (in_place if in_place.exists() and not checkpoints else None):
        try:
            with open(source, "rb") as written:
                spec = Spec(written.read(MAX_SPEC + 1), str(source))
        except OSError as error:
            raise UsageError(f"{source} cannot be read: {error.strerror}.") from None
    else:
        body = "".join(f"- [ ] {' '.join(text.split())}\n" for text in checkpoints or ()) or _GUIDE
        spec = Spec(f"# {title or ticket.name}\n\n{body}".encode(errors="replace"))
    commit = repository.commit_file(parent, ticket.spec_path, spec.content, f"{ticket.name}: Add the spec\n")
    repository.create_branch(ticket.branch, commit)
    tickets.ledger.save(Record(ticket.name, base_branch=base, project=tickets.project))
    cli.echo(f"Committed {ticket.spec_path} on {ticket.branch}. Checkpoints: {len(spec.checkpoints)}.")
    if not (file or checkpoints):
        try:
            if repository.git.ask("config", "--bool", "core.sparseCheckout") == "true":
                repository.git("sparse-checkout", "add", "specs")
                cli.echo("Added specs to your sparse checkout.")
            if source:
                repository.git("add", "--force", "--", ticket.spec_path)  # git switches over no untracked file
            repository.git("switch", "--quiet", "--no-overwrite-ignore", ticket.branch)
            cli.echo(f"Switched to {ticket.branch}.")
        except GitError as error:
            cli.note(f"Your checkout was left where it is. {error}")
    first = "" if spec.checkpoints else "write the checkpoints and commit them, then "
    cli.echo(f"Next: {first}`chalk ticket run {ticket.name}`.")

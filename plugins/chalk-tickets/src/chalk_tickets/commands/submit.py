"""`chalk ticket submit`."""

from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import UsageError
from chalk_git.repository import Repository
from chalk_tickets import locks
from chalk_tickets.base import fetch_base, find_base
from chalk_tickets.commands.run import Name
from chalk_tickets.submitting import description, forges
from chalk_tickets.submitting.commits import CommitRules, apply_rules
from chalk_tickets.submitting.forges import Forge, PullRequest, Remote
from chalk_tickets.submitting.pushing import push
from chalk_tickets.ticket import Ticket, Tickets

PushTo = Annotated[str | None, typer.Option(metavar="NAME", help="Where to push. Default: as git would, or origin.")]
Into = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The remote that gets the request. Default: upstream, if you have it."),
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
    ticket = Tickets().one(name, "done")
    repository = ticket.repository
    tip = ticket.tip()
    if ticket.record.verified != tip and not draft:
        raise UsageError(
            f"{ticket.branch} is at {tip[:12]}, which has not passed the last check. "
            f"Run `chalk ticket run {ticket.name}`, or submit it as it is with --draft."
        )
    remote = remote or _push_remote(ticket)
    source = _remote(repository, remote)
    into = into or _target_remote(ticket, remote)
    target = _remote(repository, into)
    rules = _commit_rules(ticket, sign, signoff)
    with locks.held(ticket):
        fetch_base(ticket, base or "")
        found = find_base(ticket, tip, base or "")
        tip = apply_rules(ticket, tip, found, rules)
        push(ticket, tip, found, remote, run_hook=not no_verify)
    if found and found.news(ticket):
        ticket.say(f"warning: {found.news(ticket)}")

    spec = ticket.spec(tip)
    # A forge knows no `origin/main`.
    base_branch = (base or ticket.record.base_branch).removeprefix(f"{into}/").removeprefix(f"{remote}/")
    body = description.describe(ticket, spec, tip, found)
    request = PullRequest(description.title_of(ticket, spec), body, ticket.branch, base_branch, source, target, draft)
    forge = forge or target.forge
    if forge and forges.can_open(forge):
        cli.echo(forges.open_or_update(repository, forge, request))
        return
    file = ticket.journal.with_suffix(".md")
    file.write_text(f"# {request.title}\n\n{body}", encoding="utf-8", errors="replace")
    why = f"{forge.program} is not on PATH" if forge else "Chalk knows only GitHub and GitLab"
    cli.echo(f"Pushed {ticket.branch} to {remote}. {why}, so open the pull request yourself. Its text is in {file}.")


def _remote(repository: Repository, name: str) -> Remote:
    remote = Remote.named(repository, name)
    if not remote:
        raise UsageError(f"There is no remote {name!r}. Add it with `git remote add`, or name one with --remote.")
    return remote


def _push_remote(ticket: Ticket) -> str:
    git = ticket.repository.git
    return (
        git.ask("config", f"branch.{ticket.branch}.pushRemote") or git.ask("config", "remote.pushDefault") or "origin"
    )


def _target_remote(ticket: Ticket, pushed_to: str) -> str:
    """A fork's parent is called `upstream` by custom, or is the remote that the base branch follows."""
    repository = ticket.repository
    source = _remote(repository, pushed_to)
    followed = repository.git.ask("config", f"branch.{ticket.record.base_branch}.remote")
    for name in filter(None, ("upstream", followed)):
        parent = Remote.named(repository, name)
        if parent and parent.path and parent.host == source.host:  # no request crosses from one forge to another
            return name
    return pushed_to


def _commit_rules(ticket: Ticket, sign: bool | None, sign_off: bool) -> CommitRules:
    def is_on(key: str) -> bool:
        return ticket.repository.git.ask("config", "--type=bool", key) == "true"

    settings = cli.load_settings(ticket.repository.root / ticket.project)
    return CommitRules(
        sign=is_on("commit.gpgSign") if sign is None else sign,
        sign_off=sign_off or settings.sign_off or is_on("format.signOff"),
        template=settings.commit_template or "",
    )

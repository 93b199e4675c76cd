"""The steps of `chalk ticket submit`. They run on the host, where the keys and the forge's credentials are."""

from chalk import cli
from chalk.sdk import Settings, UsageError
from chalk_git.repository import Repository
from chalk_tickets import locks
from chalk_tickets.base import fetch_base, find_base, warn_of_unpushed_commits
from chalk_tickets.forge import Forge
from chalk_tickets.submitting import description, forges
from chalk_tickets.submitting.commits import CommitRules, apply_rules
from chalk_tickets.submitting.forges import PullRequest, Remote
from chalk_tickets.submitting.pushing import push
from chalk_tickets.ticket import Ticket


def submit(
    ticket: Ticket,
    *,
    remote: str | None,
    into: str | None,
    base: str | None,
    forge: Forge | None,
    draft: bool,
    sign: bool | None,
    sign_off: bool,
    run_hook: bool,
) -> None:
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
    rules = _commit_rules(ticket, sign, sign_off)
    with locks.held(ticket):
        fetch_base(ticket, base or "")
        found = find_base(ticket, tip, base or "")
        if found:
            warn_of_unpushed_commits(ticket, found, tip, into)
        tip = apply_rules(ticket, tip, found, rules)
        push(ticket, tip, remote, run_hook=run_hook)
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

    settings = Settings.load_harmless(ticket.repository.root / ticket.project)
    return CommitRules(
        sign=is_on("commit.gpgSign") if sign is None else sign,
        sign_off=sign_off or settings.sign_off or is_on("format.signOff"),
        template=settings.commit_template or "",
    )

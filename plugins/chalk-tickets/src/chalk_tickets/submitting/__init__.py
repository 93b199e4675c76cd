"""The steps of `chalk ticket submit`. They run on the host, where the keys and the forge's credentials are."""

import shutil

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
    if found and found.has_moved_on:
        ticket.say(f"warning: {found.describe_move(ticket)}")

    spec = ticket.spec(tip)
    # A forge knows no `origin/main`.
    base_branch = (base or ticket.record.base_branch).removeprefix(f"{into}/").removeprefix(f"{remote}/")
    pull_request = PullRequest(
        title=description.title_of(ticket, spec),
        body=description.describe(ticket, spec, tip, found),
        branch=ticket.branch,
        base=base_branch,
        source=source,
        target=target,
        is_draft=draft,
    )
    forge = forge or target.forge
    if not forge:
        _save_text(ticket, pull_request, remote, "Chalk knows only GitHub and GitLab")
    elif not shutil.which(forge.program):
        _save_text(ticket, pull_request, remote, f"{forge.program} is not on PATH")
    else:
        cli.echo(forges.open_or_update(repository, forge, pull_request))


def _save_text(ticket: Ticket, pull_request: PullRequest, remote: str, why: str) -> None:
    file = ticket.log_file.with_suffix(".md")
    file.write_text(f"# {pull_request.title}\n\n{pull_request.body}", encoding="utf-8", errors="replace")
    cli.echo(f"Pushed {ticket.branch} to {remote}. {why}, so open the pull request yourself. Its text is in {file}.")


def _remote(repository: Repository, name: str) -> Remote:
    remote = Remote.named(repository, name)
    if not remote:
        raise UsageError(f"There is no remote {name!r}. Add it with `git remote add`, or name one with --remote.")
    return remote


def _push_remote(ticket: Ticket) -> str:
    git = ticket.repository.git
    for_branch = git.try_run("config", f"branch.{ticket.branch}.pushRemote")
    return for_branch or git.try_run("config", "remote.pushDefault") or "origin"


def _target_remote(ticket: Ticket, pushed_to: str) -> str:
    """A fork's parent is called `upstream` by custom, or is the remote that the base branch follows."""
    repository = ticket.repository
    source = _remote(repository, pushed_to)
    followed = repository.git.try_run("config", f"branch.{ticket.record.base_branch}.remote")
    for name in filter(None, ("upstream", followed)):
        parent = Remote.named(repository, name)
        if parent and parent.path and parent.host == source.host:  # A pull request cannot cross to another forge.
            return name
    return pushed_to


def _commit_rules(ticket: Ticket, sign: bool | None, sign_off: bool) -> CommitRules:
    git = ticket.repository.git
    settings = Settings.load_harmless(ticket.repository.root / ticket.project)
    if sign is None:
        sign = git.is_on("commit.gpgSign")
    return CommitRules(
        sign=sign,
        sign_off=sign_off or settings.sign_off or git.is_on("format.signOff"),
        template=settings.commit_template or "",
    )

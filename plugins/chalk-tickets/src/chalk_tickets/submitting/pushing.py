"""Pushing a ticket's branch without overwriting anybody's work."""

from chalk.sdk import ChalkError, UsageError
from chalk_git.contents import read_tree
from chalk_git.git import call_with_terminal
from chalk_tickets.submitting.hooks import Push, run_pre_push
from chalk_tickets.ticket import Ticket


def push(ticket: Ticket, tip: str, remote: str, *, run_hook: bool) -> None:
    repository = ticket.repository
    ref = f"refs/heads/{ticket.branch}"
    url = repository.git("remote", "get-url", "--push", "--", remote)
    listing = _git(ticket, "ls-remote", "--", url, ref)
    remote_tip = next((line.split("\t")[0] for line in listing.splitlines() if line.endswith(f"\t{ref}")), "")
    if remote_tip and not _may_replace(ticket, remote_tip, tip):
        raise UsageError(
            f"{ticket.branch} on {remote} has commits that yours never had, so nothing was pushed. "
            f"Take them with `git pull --rebase {remote} {ticket.branch}` on that branch, and run the ticket again."
        )
    if run_hook:
        run_pre_push(ticket, Push(remote, url, tip, remote_tip))
    if _adds_to_lfs(ticket, tip):
        _git(ticket, "lfs", "push", remote, ticket.branch)  # as the hook of git-lfs would, which may not have run
    lease = f"--force-with-lease={ref}:{remote_tip}"
    _git(ticket, "push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", lease, "--", remote, f"{tip}:{ref}")
    ticket.update(pushed=tip)


def _may_replace(ticket: Ticket, remote_tip: str, tip: str) -> bool:
    """Whether the remote's commit is one that this branch has, or once had."""
    repository = ticket.repository
    if remote_tip == ticket.record.pushed or repository.descends(tip, remote_tip):
        return True
    earlier = repository.git.try_run("rev-list", "--walk-reflogs", f"refs/heads/{ticket.branch}", "--") or ""
    return remote_tip in earlier.split()


def _adds_to_lfs(ticket: Ticket, tip: str) -> bool:
    git = ticket.repository.git
    pointers = set(read_tree(git, tip).pointers.values())
    if not pointers:
        return False
    before = read_tree(git, ticket.history(tip).fork_point).pointers.values()
    return not pointers.issubset(before)


def _git(ticket: Ticket, *words: str) -> str:
    ran = call_with_terminal(ticket.repository.root, "git", *words)
    if ran.returncode:
        raise ChalkError(f"{ticket.branch} could not be pushed. {ran.stderr.strip()}")
    return ran.stdout

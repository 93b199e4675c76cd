"""The branch that a ticket is to be merged into, and how far it has moved."""

from dataclasses import dataclass

from chalk_git.git import call_with_terminal
from chalk_git.repository import USUAL_BASES
from chalk_tickets.ticket import Ticket


@dataclass(frozen=True)
class BaseBranch:
    refs: dict[str, str]
    """Its local and remote forms with their commits, those of a remote first."""
    newest: str
    """The ref that is furthest on."""
    behind: int
    """How many of this branch's commits the ticket lacks."""
    has_merged: bool
    """Whether it already holds the ticket."""

    @property
    def name(self) -> str:
        return self.newest.split("/", 2)[2]

    @property
    def commit(self) -> str:
        return self.refs[self.newest]

    @property
    def has_moved_on(self) -> bool:
        """Whether the ticket would gain from a rebase."""
        return bool(self.behind) and not self.has_merged

    def describe_move(self, ticket: Ticket) -> str:
        commits = "1 commit" if self.behind == 1 else f"{self.behind} commits"
        return (
            f"{self.name} has moved on by {commits}, which the rubric has not seen with this work. "
            f"`chalk ticket update {ticket.name}` rebases the ticket and checks it again."
        )


def find_base(ticket: Ticket, tip: str, name: str = "") -> BaseBranch | None:
    """As this repository last saw it. None if the ticket began from no branch, or that is gone."""
    repository = ticket.repository
    refs = _refs(ticket, name)
    if not refs:
        return None
    newest, *others = refs
    for ref in others:
        if refs[ref] != refs[newest] and repository.descends(refs[ref], refs[newest]):
            newest = ref
    counts = repository.git("rev-list", "--left-right", "--count", f"{refs[newest]}...{tip}", "--")
    behind, ahead = map(int, counts.split())
    return BaseBranch(refs, newest, behind, has_merged=not ahead and bool(ticket.record.verified))


def fetch_base(ticket: Ticket, name: str = "") -> None:
    """Ask each remote that has the base for its latest commit. One that cannot be reached is only reported."""
    for ref in _refs(ticket, name):
        if ref.startswith("refs/remotes/"):
            remote, _, branch = ref.removeprefix("refs/remotes/").partition("/")
            options = ("--quiet", "--no-tags", "--no-recurse-submodules")
            ran = call_with_terminal(ticket.repository.root, "git", "fetch", *options, "--", remote, branch)
            if ran.returncode:
                ticket.say(f"warning: {remote}/{branch} could not be fetched, so it may be further on than it seems.")


def warn_of_unpushed_commits(ticket: Ticket, base: BaseBranch, tip: str, remote: str) -> None:
    """A pull request has every commit that its target lacks, such as the one that added `chalk.toml`."""
    git = ticket.repository.git
    local_ref = next((ref for ref in base.refs if ref.startswith("refs/heads/")), None)
    if not local_ref:
        return
    branch = local_ref.removeprefix("refs/heads/")
    pushed = base.refs.get(f"refs/remotes/{remote}/{branch}")
    shared = git.try_run("merge-base", local_ref, tip)
    if pushed and shared and not ticket.repository.descends(pushed, shared):
        ticket.say(
            f"warning: The ticket builds on commits of your {branch} that {remote}/{branch} lacks, so the pull request "
            f"has them too. List them with `git log {remote}/{branch}..{shared[:12]}`."
        )


def _refs(ticket: Ticket, name: str) -> dict[str, str]:
    given = name or ticket.record.base_branch
    if given:
        return _refs_of(ticket, given)
    for branch in USUAL_BASES:
        refs = _refs_of(ticket, branch)
        if refs:
            return refs
    return {}


def _refs_of(ticket: Ticket, branch: str) -> dict[str, str]:
    wanted = [f"refs/remotes/{remote}{branch}" for remote in ("upstream/", "origin/", "")]
    wanted.append(f"refs/heads/{branch}")
    found = ticket.repository.refs(*wanted)
    return {ref: found[ref] for ref in wanted if ref in found}

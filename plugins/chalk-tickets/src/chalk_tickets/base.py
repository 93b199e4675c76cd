"""The branch that a ticket is to be merged into, and how far it has moved."""

from dataclasses import dataclass

from chalk_git.git import call_with_terminal
from chalk_tickets.ticket import Ticket

_USUAL = ("main", "master")


@dataclass(frozen=True)
class Base:
    refs: dict[str, str]
    """Its local and remote forms with their commits, those of a remote first."""
    newest: str
    """The ref that is furthest on."""
    behind: int
    """How many of its commits the ticket lacks."""
    has_merged: bool
    """Whether it already holds the ticket."""

    @property
    def name(self) -> str:
        return self.newest.split("/", 2)[2]

    @property
    def commit(self) -> str:
        return self.refs[self.newest]

    def news(self, ticket: Ticket) -> str:
        """What to tell the person, if anything."""
        if self.has_merged or not self.behind:
            return ""
        commits = "1 commit" if self.behind == 1 else f"{self.behind} commits"
        return (
            f"{self.name} has moved on by {commits}, which the rubric has not seen with this work. "
            f"`chalk ticket update {ticket.name}` rebases the ticket and checks it again."
        )


def find_base(ticket: Ticket, tip: str, name: str = "") -> Base | None:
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
    return Base(refs, newest, behind, has_merged=not ahead and bool(ticket.record.verified))


def fetch_base(ticket: Ticket, name: str = "") -> None:
    """Ask each remote that has the base for its latest commit. One that cannot be reached is only reported."""
    for ref in _refs(ticket, name):
        if ref.startswith("refs/remotes/"):
            remote, _, branch = ref.removeprefix("refs/remotes/").partition("/")
            options = ("--quiet", "--no-tags", "--no-recurse-submodules")
            ran = call_with_terminal(ticket.repository.root, "git", "fetch", *options, "--", remote, branch)
            if ran.returncode:
                ticket.say(f"warning: {remote}/{branch} could not be fetched, so it may be further on than it seems.")


def warn_of_unpushed_commits(ticket: Ticket, base: Base, tip: str, remote: str) -> None:
    """A pull request has every commit that its target lacks, such as the one that added `chalk.toml`."""
    git = ticket.repository.git
    local_ref = next((ref for ref in base.refs if ref.startswith("refs/heads/")), None)
    if not local_ref:
        return
    branch = local_ref.removeprefix("refs/heads/")
    pushed = base.refs.get(f"refs/remotes/{remote}/{branch}")
    shared = git.ask("merge-base", local_ref, tip)
    if pushed and shared and not ticket.repository.descends(pushed, shared):
        ticket.say(
            f"warning: The ticket builds on commits of your {branch} that {remote}/{branch} lacks, so the pull request "
            f"has them too. List them with `git log {remote}/{branch}..{shared[:12]}`."
        )


def _refs(ticket: Ticket, name: str) -> dict[str, str]:
    given = name or ticket.record.base_branch
    for branch in [given] if given else _USUAL:
        wanted = [f"refs/remotes/{remote}{branch}" for remote in ("upstream/", "origin/", "")]
        wanted.append(f"refs/heads/{branch}")
        listing = ticket.repository.git("for-each-ref", "--format=%(refname) %(objectname)", *wanted)
        found = dict(line.split(" ") for line in listing.splitlines())
        refs = {ref: found[ref] for ref in wanted if ref in found}
        if refs:
            return refs
    return {}

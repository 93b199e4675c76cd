"""Where work goes when it cannot go on the ticket's branch."""

import itertools
import time
from enum import StrEnum
from pathlib import Path

from chalk_tickets.ticket import BRANCHES, DETENTIONS, Ticket


class Cause(StrEnum):
    BLOCKER = "blocker"
    FAILURES = "repeated_failure"
    LIMIT = "limit"
    PROTECTED = "protected_file"
    MOVED = "branch_moved"
    DIRTY = "dirty_checkout"
    UNVERIFIED = "final_check"
    STOPPED = "stopped"
    FAULT = "fault"


_UNFINISHED = (Cause.BLOCKER, Cause.LIMIT, Cause.STOPPED, Cause.FAULT)
"""Nothing is known against such work, so the next run goes on with it."""

_HELP = "`git switch {detention}`, commit a fix, and run `chalk office-hours -m 'what was wrong'`."
_RUN = "`chalk ticket run {name}`"
_NEXT = {
    Cause.LIMIT: f"Raise the limit if need be, and go on with {_RUN}.",
    Cause.PROTECTED: (
        "If the change is wanted, commit a line `May change: PATH` to the spec. Then run "
        "`chalk office-hours {name} -m 'what the agent should do'`."
    ),
    Cause.MOVED: f"Take the work with `git cherry-pick {{detention}}` on {{branch}}, or leave it. Then {_RUN}.",
    Cause.DIRTY: f"Stash your changes, end any rebase or switch away, and {_RUN} takes the work.",
    Cause.STOPPED: f"Go on with {_RUN}.",
    Cause.FAULT: f"Go on with {_RUN}.",
}


class Detention(Exception):
    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
        self.reason = reason


def detain(ticket: Ticket, why: Detention, base: str, work: str) -> None:
    """Put the commit `work`, which may be `base` itself, on a new detention branch."""
    stem = f"{DETENTIONS}{ticket.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    branch = next(name for name in names if not ticket.repository.locate(name)[0])
    ticket.repository.create_branch(branch, work)
    ticket.update(outcome="detained", reason=why.reason, cause=why.cause, detention=branch)
    ticket.update(detained_from=base, detained_work=work)
    if work == base:
        where = f"{branch} holds nothing beyond {ticket.branch}."
    else:
        where = f"The work is on {branch}."
    ticket.say(f"Detention. {why.reason}\n{where}\nNext: {next_step(ticket)}")


def unfinished_work(ticket: Ticket, tip: str) -> str | None:
    """The detained commit to go on with. Deleting its branch is how a person discards it."""
    record = ticket.record
    repository = ticket.repository
    base = record.detained_from
    work = record.detained_work
    was_cut_short = record.cause == Cause.FAILURES and not record.turn_finished
    if not (record.cause in _UNFINISHED or was_cut_short):
        return None
    if work == base or not repository.locate(record.detention)[0]:
        return None
    # The ticket's branch may have gained commits since, as long as a person made them all.
    if repository.descends(tip, base) and not ticket.has_students_work(base, tip):
        return work
    return None


def is_checked_out(ticket: Ticket) -> bool:
    """Whether HEAD, under whatever name, builds on detained work that the ticket's branch lacks."""
    record = ticket.record
    repository = ticket.repository
    return (
        bool(record.detention)
        and repository.descends("HEAD", record.detained_work)
        and not repository.descends(f"refs/heads/{ticket.branch}", record.detained_work)
    )


def find_fix(ticket: Ticket) -> tuple[str, str | None, Path | None]:
    """The branch, commit and worktree where a person may have fixed the detained work."""
    repository = ticket.repository
    branch = ticket.record.detention
    commit, worktree = repository.locate(branch)
    if is_checked_out(ticket) and (not commit or repository.descends("HEAD", commit)):
        here = repository.current_branch() or "HEAD"
        if not here.startswith(BRANCHES):  # another ticket's work is no fix
            return here, repository.git.resolve("HEAD"), repository.root
    return branch, commit, worktree


def next_step(ticket: Ticket) -> str:
    advice = _NEXT.get(Cause(ticket.record.cause), _HELP)
    if ticket.record.cause == Cause.FAILURES and ticket.record.review == "open":
        advice += " If the review is wrong, say so there and change nothing: your note overrules it."
    elif ticket.record.cause == Cause.FAILURES and not ticket.record.turn_finished:
        advice = f"Raise the limit or repair the agent, and go on with {_RUN}."
    return advice.format(name=ticket.name, branch=ticket.branch, detention=ticket.record.detention)

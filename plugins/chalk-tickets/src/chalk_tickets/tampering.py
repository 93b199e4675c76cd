"""A student's changes to protected files must not come into force, unread, by way of its detained commit.

Such a commit is known by its message, so it is found under any branch's name, and after a rebase or a cherry-pick.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from chalk.sdk import Settings, UsageError
from chalk_git.bundles import Change, changes_between
from chalk_tickets.protection import Protection, matches
from chalk_tickets.ticket import SETTINGS, Ticket, Tickets

_ANY_SETTINGS = (SETTINGS, f"*/{SETTINGS}")


@dataclass(frozen=True)
class _Leftover:
    """What is still in force of a commit that never passed."""

    ticket: Ticket
    commit: str
    changes: list[Change]
    """Those that no person has allowed."""

    def refuse(self, place: str, paths: list[str]) -> None:
        if paths:
            raise UsageError(
                f"{place} has the agent's changes to {', '.join(paths[:20])}, from the detained commit "
                f"{self.commit[:12]}. Undo them with `git checkout {self.commit[:12]}~ -- PATH`, or allow them with a "
                f"line `May change: PATH` of your own in {self.ticket.spec_path}, and commit that."
            )


def refuse_students_settings(tickets: Tickets, *detained: str) -> None:
    """Settings come from the checkout. `detained` are commits that it may hold in an amended form."""
    for left in _leftovers(tickets, "HEAD", *detained):
        left.refuse("This checkout", [each.path for each in left.changes if matches(each.path, _ANY_SETTINGS)])


def refuse_students_rubric(ticket: Ticket, settings: Settings, branch: str, tip: str, *detained: str) -> None:
    """The same for every protected file, in a commit that the ticket is to go on from."""
    for left in _leftovers(ticket.tickets, tip, *detained):
        reserved = left.ticket.record.reserved
        protection = Protection(ticket.repository, f"{left.commit}~", settings, ticket.spec(tip), reserved)
        left.refuse(branch, [each.path for each in left.changes if protection.covers(each)])


def _leftovers(tickets: Tickets, tip: str, *detained: str) -> Iterator[_Leftover]:
    settled: set[str] = set()  # a loop passed on top of these, so they were judged before it ran
    for commit in tickets.log(tip, *detained):
        if commit.id in settled or commit.has_passed:
            settled.update(commit.parents)
        elif commit.ticket and commit.parents:
            ticket = Ticket(tickets, commit.ticket)
            yield _Leftover(ticket, commit.id, _in_force(ticket, commit.parents[0], commit.id, tip))


def _in_force(ticket: Ticket, base: str, work: str, tip: str) -> list[Change]:
    git = ticket.repository.git
    before, written, now = (_leave(ticket, commit) for commit in (base, work, tip))
    allowed, forged = before | (now - written), (written - before) & now
    kept = set(changes_between(git, base, tip))

    def stands(change: Change) -> bool:
        if matches(change.path, _ANY_SETTINGS):  # a person who raises a limit there may never see the line above it
            later = git("rev-list", f"{work}..{tip}", "--", change.path).split()
            return all(git("diff-tree", base, commit, "--", change.path) for commit in (tip, *later))
        return change in kept or bool(forged and change.path == ticket.spec_path)

    return [each for each in changes_between(git, base, work) if stands(each) and not matches(each.path, allowed)]


def _leave(ticket: Ticket, commit: str) -> set[str]:
    try:
        return set(ticket.spec(commit).may_change)
    except UsageError:  # the student may have wrecked the spec
        return set()

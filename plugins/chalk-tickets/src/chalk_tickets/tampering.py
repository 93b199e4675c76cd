"""A student's changes to protected files must not come into force, unread, by way of its detained commit.

Such a commit is known by its message, so it is found under any branch's name, and after a rebase or a cherry-pick.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from chalk.sdk import Settings, UsageError
from chalk_git.bundles import Change, changes_between
from chalk_tickets.protection import ANY_SETTINGS, Protection, matches
from chalk_tickets.ticket import Ticket, Tickets


@dataclass(frozen=True)
class _UnpassedWork:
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
    for work in _unpassed_work(tickets, "HEAD", *detained):
        work.refuse("This checkout", [each.path for each in work.changes if matches(each.path, ANY_SETTINGS)])


def refuse_students_rubric(ticket: Ticket, settings: Settings, branch: str, tip: str, *detained: str) -> None:
    """The same for every protected file, in a commit that the ticket is to go on from."""
    for work in _unpassed_work(ticket.tickets, tip, *detained):
        reserved = work.ticket.record.reserved
        protection = Protection(ticket.repository, f"{work.commit}~", settings, ticket.spec(tip), reserved)
        work.refuse(branch, [each.path for each in work.changes if protection.covers(each)])


def _unpassed_work(tickets: Tickets, tip: str, *detained: str) -> Iterator[_UnpassedWork]:
    settled: set[str] = set()  # a loop passed on top of these, so they were judged before it ran
    for commit in tickets.log(tip, *detained):
        if commit.id in settled or commit.has_passed:
            settled.update(commit.parents)
        elif commit.ticket and commit.parents:
            ticket = Ticket(tickets, commit.ticket)
            yield _UnpassedWork(ticket, commit.id, _in_force(ticket, commit.parents[0], commit.id, tip))


def _in_force(ticket: Ticket, base: str, work: str, tip: str) -> list[Change]:
    """The student's changes from `base` to `work` that `tip` still has, and that no person has allowed."""
    git = ticket.repository.git
    before = _may_change(ticket, base)
    by_student = _may_change(ticket, work) - before
    now = _may_change(ticket, tip)
    allowed = before | (now - by_student)
    forged = now & by_student
    kept = set(changes_between(git, base, tip))

    def stands(change: Change) -> bool:
        # A later edit to the settings proves nothing: a person may raise a limit and never see the line above it.
        if matches(change.path, ANY_SETTINGS):
            later = git("rev-list", f"{work}..{tip}", "--", change.path).split()
            return all(git("diff-tree", base, commit, "--", change.path) for commit in (tip, *later))
        return change in kept or bool(forged and change.path == ticket.spec_path)

    return [each for each in changes_between(git, base, work) if stands(each) and not matches(each.path, allowed)]


def _may_change(ticket: Ticket, commit: str) -> set[str]:
    try:
        return set(ticket.spec(commit).may_change)
    except UsageError:  # the student may have wrecked the spec
        return set()

"""Taking a person's fix, and learning from it."""

from chalk.sdk import ChalkError, Runner, Settings, UsageError, describe, make_agent
from chalk_git.bundles import changes_between
from chalk_git.repository import uncommitted
from chalk_tickets import prompts
from chalk_tickets.detention import find_fix
from chalk_tickets.evidence import Evidence
from chalk_tickets.room import Room
from chalk_tickets.tampering import refuse_students_rubric
from chalk_tickets.ticket import Ticket


def take_fix(ticket: Ticket, settings: Settings) -> str:
    """Bring what the person committed on the detained work to the ticket's branch, and return the fix as a diff."""
    repository, record = ticket.repository, ticket.record
    (branch, fixed, worktree), (tip, own_worktree) = find_fix(ticket), repository.locate(ticket.branch)
    for folder in filter(None, (worktree, own_worktree)):
        if changed := uncommitted(folder):
            raise UsageError(f"Commit your fix first: {changed[0]} in {folder} has uncommitted changes.")
    tip = tip or ticket.tip()
    if fixed and fixed != record.detained_work and not repository.descends(tip, fixed):
        if not repository.descends(fixed, tip):
            raise UsageError(
                f"{ticket.branch} and {branch} have both moved, and Chalk never merges. "
                f"Run `git rebase {ticket.branch} {branch}`, and then this again."
            )
        refuse_students_rubric(ticket, settings, branch, fixed, record.detained_work)
        repository.fast_forward(ticket.branch, tip, fixed)
        tip = fixed
    if tip == record.detained_from:
        return ""
    since = record.detained_work if repository.descends(tip, record.detained_work) else record.detained_from
    if any(change.path != ticket.spec_path for change in changes_between(repository.git, record.detained_from, tip)):
        ticket.update(fixed_at=tip)
    return repository.git("diff-tree", "-p", since, tip, "--")


async def learn(runner: Runner, evidence: Evidence, ticket: Ticket, note: str, diff: str) -> None:
    """Store the note as a lesson at once, and then have an agent distil it, in a sandbox of its own."""
    tip = ticket.tip()
    spec = ticket.spec(tip)
    topic = f"{spec.title}\n{spec.first_open.text if spec.first_open else ''}"
    number, lesson = ticket.ledger.add_lesson(note, ticket.name, topic), ""
    try:
        async with evidence.stage(runner, ticket, "lesson") as stage:
            async with Room.open(runner, ticket, tip, stage, make_agent(runner.settings), None) as room:
                reply = await room.ask(prompts.for_lesson(note, ticket.record.reason, diff), evidence.dollars_left)
            stage.details = lesson = prompts.lesson_in(reply)
            stage.passed = bool(lesson)
    except ChalkError as error:
        ticket.say(f"The note could not be distilled, so it is kept as it is. {describe(error)}")
    if lesson:
        ticket.ledger.rewrite_lesson(number, lesson, note)
    ticket.say(f"Lesson {number}: {lesson or note}")

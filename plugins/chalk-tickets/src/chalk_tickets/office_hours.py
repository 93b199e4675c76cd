"""Taking a person's fix, and learning from it."""

from chalk.sdk import Settings, UsageError, describe, make_agent
from chalk_git.repository import uncommitted
from chalk_tickets import prompts
from chalk_tickets.detention import Cause, find_fix
from chalk_tickets.spec import Spec
from chalk_tickets.stages import Stages
from chalk_tickets.tampering import refuse_students_rubric
from chalk_tickets.ticket import Ticket
from chalk_tickets.workspace import Workspace

_AFTER_FEEDBACK = "It did not stop. A person read its finished work, and asked for a change."


def add_feedback(ticket: Ticket, note: str) -> None:
    """Reopen a ticket that is done, with the note as one more checkpoint."""
    tip = ticket.tip()
    spec = ticket.spec(tip)
    line_end = b"\r\n" if b"\r\n" in spec.content else b"\n"
    checkpoint = f"- [ ] {' '.join(note.split())}".encode(errors="replace")
    content = spec.content.rstrip() + line_end + checkpoint + line_end
    if len(Spec(content).checkpoints) == len(spec.checkpoints):
        raise UsageError(f"{ticket.spec_path} ends inside a code fence or a comment, so no checkpoint can follow.")
    # With the student's trailer, as nobody has vouched for the work below it: setup there gets no more network.
    message = ticket.message("Add a checkpoint from office hours")
    commit = ticket.repository.commit_file(tip, ticket.spec_path, content, message)
    ticket.repository.fast_forward(ticket.branch, tip, commit)
    ticket.update(outcome="new", reason=_AFTER_FEEDBACK)
    ticket.say(f"Added your note to {ticket.spec_path}, as a checkpoint.")


def take_fix(ticket: Ticket, settings: Settings) -> str:
    """Bring what the person committed on the detained work to the ticket's branch, and return the fix as a diff."""
    repository = ticket.repository
    record = ticket.record
    branch, fixed, worktree = find_fix(ticket)
    tip, own_worktree = repository.locate(ticket.branch)
    for folder in filter(None, (worktree, own_worktree)):
        changed = uncommitted(folder)
        if changed:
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
    since = record.detained_from
    if repository.descends(tip, record.detained_work):
        since = record.detained_work
    # A fix to work that the student had finished may leave it nothing to do. Any other is no proof of that.
    was_finished = record.turn_finished and record.cause != Cause.BLOCKER
    if was_finished and since != record.detained_from and not _touches_boxes(ticket, tip):
        ticket.update(fixed_at=tip)
    return repository.git("diff-tree", "-p", since, tip, "--")


def _touches_boxes(ticket: Ticket, tip: str) -> bool:
    """Whether the open checkpoint is no longer the one that the detained work was for."""
    return _open_checkpoint(ticket.spec(ticket.record.detained_from)) != _open_checkpoint(ticket.spec(tip))


def _open_checkpoint(spec: Spec) -> str:
    """Empty if every box is ticked."""
    if not spec.first_open:
        return ""
    return spec.first_open.text


async def learn(stages: Stages, ticket: Ticket, note: str, diff: str) -> None:
    """Store the note as a lesson at once, and then have an agent distil it, in a sandbox of its own."""
    tip = ticket.tip()
    spec = ticket.spec(tip)
    topic = f"{spec.title}\n{_open_checkpoint(spec)}"
    number = ticket.ledger.add_lesson(note, ticket.name, topic)
    if ticket.record.review == "open":
        ticket.update(findings_note=note)
    lesson = ""
    try:
        async with stages.begin(ticket, "lesson") as stage:
            async with Workspace.open(stage, ticket, tip, make_agent(stages.runner.settings)) as workspace:
                reply = await workspace.ask(prompts.for_lesson(note, ticket.record.reason, diff))
            lesson = prompts.lesson_in(reply)
            stage.details = lesson
            stage.passed = bool(lesson)
    except Exception as error:  # the stage keeps the traceback, and the ticket can go on without this
        ticket.say(f"The note could not be distilled, so it is kept as it is. {describe(error)}")
    if lesson:
        ticket.ledger.rewrite_lesson(number, lesson, note)
    ticket.say(f"Lesson {number}: {lesson or note}")

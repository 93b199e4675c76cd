"""The read-only review of a ticket's work, and the one round of fixes that its findings get."""

from chalk_tickets import prompts
from chalk_tickets.loop import Goal
from chalk_tickets.loops import Loops
from chalk_tickets.protection import changed_tests


async def review(loops: Loops, fork_point: str) -> None:
    """Review what the branch has gained since the commit `fork_point`. How that went is in the ticket's record."""
    workspace = loops.copy.workspace
    ticket = workspace.ticket
    if not workspace.settings.review or loops.copy.tip == fork_point:
        ticket.update(review="off", findings=[], findings_note="", reviewed="")
        return
    was_answered = bool(ticket.record.findings_note) and not loops.count
    if ticket.record.reviewed != loops.copy.tip and not was_answered:
        await _ask(loops, fork_point)
    if ticket.record.review == "open":
        await _settle_findings(loops)


async def _ask(loops: Loops, fork_point: str) -> None:
    copy = loops.copy
    workspace = copy.workspace
    ticket = workspace.ticket
    git = ticket.repository.git
    loops.stages.check_budget()
    diff = git.read("diff-tree", "-p", "--find-renames", fork_point, copy.tip, "--")
    tests = changed_tests(git, fork_point, copy.tip)
    notes = [lesson.note for lesson in ticket.ledger.lessons() if lesson.ticket == ticket.name]
    async with loops.stages.begin(ticket, "review") as stage:
        workspace.stage = stage
        await workspace.put(prompts.DIFF, diff)
        reply = await workspace.ask(prompts.for_review(copy.spec, diff.decode(errors="replace"), tests, notes))
        findings = prompts.findings_in(reply)
        if findings:  # The fixes must not start from what the reviewer wrote in the tree.
            await workspace.reset()
        stage.passed = findings == []
        stage.details = "\n".join(f"- {each}" for each in findings or ())
    if findings:
        ticket.update(review="open", findings=findings, findings_note="", reviewed=copy.tip)
        ticket.say(f"The review found:\n{stage.details}")
    elif findings is None:
        loops.stages.check_budget()
        ticket.update(review="no verdict", findings=[], findings_note="", reviewed="")
        ticket.say("Review: no verdict.")
    else:
        ticket.update(review="approved", findings=[], findings_note="", reviewed=copy.tip)
        ticket.say("Review: approved.")


async def _settle_findings(loops: Loops) -> None:
    """The student fixes them; or it answers them, and the review agrees; or a person's note overrules them."""
    copy = loops.copy
    workspace = copy.workspace
    ticket = workspace.ticket
    note = ticket.record.findings_note
    before = copy.tip
    text = prompts.goal_for_findings(ticket.record.findings, note)
    await loops.reach(Goal("Fix what the review found", text, workspace.settings.test_cmd, may_need_nothing=bool(note)))
    if copy.tip != before:
        outcome = "fixed"
    elif note:
        outcome = "dismissed"
    else:
        outcome = "withdrawn"
    ticket.update(review=outcome, reviewed=copy.tip, findings_note="")
    ticket.say(f"Review: its findings were {outcome}.")

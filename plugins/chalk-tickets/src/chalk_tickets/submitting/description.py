"""What a pull request says. Whatever a student wrote is in a code block, where it can mention or command nobody."""

from chalk.sdk import printable
from chalk_tickets.base import BaseBranch
from chalk_tickets.prompts import fenced
from chalk_tickets.protection import changed_tests
from chalk_tickets.spec import Checkpoint, Spec
from chalk_tickets.ticket import Ticket

_MAX_PART = 8000  # characters: GitHub takes 65,536 in all
_MAX_TITLE = 200
_REVIEWS = {
    "approved": "A model reviewed the changes for stubs, weakened tests and drift, and found none.",
    "fixed": "A model's review found the following. One round of fixes followed, which was not reviewed.",
    "withdrawn": "A model's review found the following, and withdrew it when the agent answered.",
    "dismissed": "A model's review found the following. A person answered it, and the agent changed nothing.",
}


def title_of(ticket: Ticket, spec: Spec) -> str:
    title = spec.title
    if not title.startswith(ticket.name):
        title = f"{ticket.name}: {title}"
    return printable(title)[:_MAX_TITLE]


def describe(ticket: Ticket, spec: Spec, tip: str, base: BaseBranch | None) -> str:
    boxes = "\n".join(map(_list_item, spec.checkpoints))
    parts = [
        f"An agent's work on `{ticket.spec_path}`, run by Chalk.",
        boxes[:_MAX_PART],
        "## What changed",
        *_changes(ticket, tip),
        "## What was checked",
        *_checks(ticket, tip, base),
    ]
    return printable("\n\n".join(parts) + "\n")


def _list_item(checkpoint: Checkpoint) -> str:
    tick = "x" if checkpoint.done else " "
    return f"- [{tick}] {checkpoint.title}"


def _changes(ticket: Ticket, tip: str) -> list[str]:
    options = ("--stat=100", "--stat-count=60", "--find-renames", "--no-color")
    paths = (":/", f":(top,literal,exclude){ticket.spec_path}")
    git = ticket.repository.git
    fork_point = ticket.history(tip).fork_point
    files = git("diff-tree", "-r", *options, fork_point, tip, "--", *paths)
    if files:
        parts = [_quoted([line.strip() for line in files.split("\n")])]
    else:
        parts = ["No file but the spec."]
    accounts = [f"{subject}\n{said}\n" for subject, said in ticket.record.accounts.items()]
    if accounts:
        parts += ["In the agent's words:", _quoted(accounts)]
    tests = changed_tests(git, fork_point, tip)
    if tests:
        parts += ["Read these changes to existing tests:", _quoted(tests)]
    return parts


def _checks(ticket: Ticket, tip: str, base: BaseBranch | None) -> list[str]:
    record = ticket.record
    if record.verified != tip:
        return [f"**Not verified.** The rubric has not passed on {tip} in a fresh sandbox."]
    parts = [f"This passed on {tip}, in a fresh sandbox. It says nothing of later commits.", fenced(record.rubric)]
    if base and base.has_moved_on:
        parts.append(f"The base branch has moved since. The check saw none of its {base.behind} newer commits.")
    if record.flaky:
        parts += ["The rubric is flaky. This failed, and then passed on the same commit:", _quoted(record.flaky)]
    parts.append(_REVIEWS.get(record.review, "No review gave a verdict."))
    if record.findings:
        parts.append(_quoted(record.findings))
    return parts


def _quoted(lines: list[str]) -> str:
    return fenced("\n".join(lines)[:_MAX_PART])

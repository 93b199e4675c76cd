"""Several tickets in turn, under one budget."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Sequence
from typing import Any

from chalk.sdk import Runner, Settings, UsageError
from chalk_git.bundles import changes_between
from chalk_git.repository import BranchMoved, CheckoutInUse, uncommitted
from chalk_tickets.course import Course
from chalk_tickets.detention import Cause, find_fix
from chalk_tickets.evidence import Evidence
from chalk_tickets.protection import changed_tests
from chalk_tickets.tampering import refuse_students_rubric
from chalk_tickets.ticket import DETENTIONS, Ticket

STOP_SIGNAL = signal.SIGUSR1
"""Tells a queue to look for its tickets' stop files."""


def admit(ticket: Ticket, settings: Settings) -> None:
    """Refuse a ticket that cannot start. One whose spec is committed here, but has no branch yet, gets it."""
    repository = ticket.repository
    tip, worktree = repository.locate(ticket.branch)
    if not tip and repository.git.ask("cat-file", "-e", f"HEAD:{ticket.spec_path}") is not None:
        repository.create_branch(ticket.branch, "HEAD")
        ticket.update(base_branch=repository.current_branch())
    if repository.locate(obstacle := DETENTIONS.rstrip("/"))[0]:
        raise UsageError(
            f"Rename your branch `{obstacle}`. While it exists, git can make no {DETENTIONS}... for stuck work."
        )
    record = ticket.record
    if record.detention and tip == record.detained_from:
        branch, fixed, _ = find_fix(ticket)
        if fixed not in (None, tip, record.detained_work):
            raise UsageError(
                f"{branch} has a fix of yours, which this run would leave out. "
                f"Take it with `chalk office-hours {ticket.name} -m NOTE`, or delete that branch."
            )
    tip = tip or ticket.tip()
    refuse_students_rubric(ticket, settings, ticket.branch, tip)
    changed = uncommitted(worktree) if worktree else []
    if ticket.spec_path in changed:
        raise UsageError(f"{ticket.spec_path} has changes that are not committed. Commit them first.")
    if not ticket.spec(tip).checkpoints:
        raise UsageError(f"{ticket.spec_path} has no checkpoint. Commit a line such as `- [ ] Parse the header`.")
    if changed:
        ticket.say(f"warning: {worktree} has uncommitted changes. While it does, work can only go to detention.")


async def work_through(
    runner: Runner, evidence: Evidence, tickets: Sequence[Ticket], report: Callable[[Ticket, dict[str, Any]], None]
) -> None:
    """`report` gets each ticket as it ends, even one that a signal ends."""
    current: dict[Ticket, asyncio.Task[None]] = {}

    def stop_if_asked() -> None:
        for ticket, task in current.items():
            if ticket.stop_file.exists() and not task.cancelling():
                task.cancel()

    asyncio.get_running_loop().add_signal_handler(STOP_SIGNAL, stop_if_asked)
    try:
        for ticket in tickets:
            _take_passed_work(ticket)
            course, cost, tokens = Course(runner, evidence, ticket), evidence.cost_usd, evidence.tokens
            current = {ticket: asyncio.create_task(course.run())}
            try:
                await asyncio.sleep(0)  # once it has begun, it can be stopped
                stop_if_asked()
                await current[ticket]
            except asyncio.CancelledError:
                if (queue := asyncio.current_task()) and queue.cancelling():
                    current[ticket].cancel()
                    await asyncio.wait(current.values())
                    raise
            finally:
                spent = {"cost_usd": round(evidence.cost_usd - cost, 8), "tokens": evidence.tokens - tokens}
                result = _outcome(ticket) | {"loops": course.loops, **spent, "dir": str(evidence.dir)}
                evidence.add_result(result)
                report(ticket, result)
    finally:
        asyncio.get_running_loop().remove_signal_handler(STOP_SIGNAL)
        signal.signal(STOP_SIGNAL, signal.SIG_IGN)


def tests_changed(ticket: Ticket, tip: str) -> list[str]:
    return changed_tests(changes_between(ticket.repository.git, ticket.history(tip).fork, tip))


def _take_passed_work(ticket: Ticket) -> None:
    """A loop that passed while the user's checkout was in the way need not be paid for twice."""
    record = ticket.record
    if record.cause == Cause.DIRTY and ticket.repository.locate(record.detention)[0] == record.detained_work:
        with contextlib.suppress(BranchMoved, CheckoutInUse):
            ticket.repository.fast_forward(ticket.branch, record.detained_from, record.detained_work)
            ticket.say(f"Took the passed work from {record.detention}.")


def _outcome(ticket: Ticket) -> dict[str, Any]:
    record = ticket.record
    done, detained = record.outcome == "done", record.outcome == "detained"
    if tests := tests_changed(ticket, record.verified) if done else []:
        ticket.say("Read these changes to existing tests:" + "".join(f"\n  {path}" for path in tests))
    return {
        "ticket": ticket.name,
        "outcome": record.outcome if done or detained else "error",
        "branch": record.detention if detained else ticket.branch,
        "commit": record.verified if done else None,
        "cause": record.cause if detained else None,
        "reason": record.reason or None,
        "changed_tests": tests,
    }

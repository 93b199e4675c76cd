"""Several tickets, in turn or side by side, under one budget."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Sequence
from typing import Any

from chalk.sdk import Settings, UsageError
from chalk_git.repository import BranchMoved, CheckoutInUse, uncommitted
from chalk_tickets.detention import Cause, find_fix
from chalk_tickets.protection import changed_tests
from chalk_tickets.stages import Stages
from chalk_tickets.tampering import refuse_students_rubric
from chalk_tickets.ticket import DETENTIONS, Ticket
from chalk_tickets.ticket_run import TicketRun

STOP_SIGNAL = signal.SIGUSR1
"""Tells a queue to look for its tickets' stop files."""

Report = Callable[[Ticket, dict[str, Any]], None]


def check_can_start(ticket: Ticket, settings: Settings) -> None:
    """Refuse a ticket that cannot start. One whose spec is committed here, but has no branch yet, gets it."""
    repository = ticket.repository
    tip, worktree = repository.locate(ticket.branch)
    if not tip and repository.has_file("HEAD", ticket.spec_path):
        repository.create_branch(ticket.branch, "HEAD")
        ticket.update(base_branch=repository.current_branch())
    obstacle = DETENTIONS.rstrip("/")
    if repository.locate(obstacle)[0]:
        raise UsageError(
            f"Rename your branch `{obstacle}`. While it exists, git can make no {DETENTIONS}... for stuck work."
        )
    refuse_to_leave_a_fix_out(ticket, tip)
    tip = tip or ticket.tip()
    refuse_students_rubric(ticket, settings, ticket.branch, tip)
    changed = uncommitted(worktree) if worktree else []
    if ticket.spec_path in changed:
        raise UsageError(f"{ticket.spec_path} has changes that are not committed. Commit them first.")
    if not ticket.spec(tip).checkpoints:
        raise UsageError(f"{ticket.spec_path} has no checkpoint. Commit a line such as `- [ ] Parse the header`.")
    if changed:
        ticket.say(f"warning: {worktree} has uncommitted changes. While it does, work can only go to detention.")


def refuse_to_leave_a_fix_out(ticket: Ticket, tip: str | None) -> None:
    record = ticket.record
    if record.detention and tip == record.detained_from:
        branch, fixed, _ = find_fix(ticket)
        if fixed not in (None, tip, record.detained_work):
            raise UsageError(
                f"{branch} has a fix of yours, which this run would leave out. "
                f"Take it with `chalk office-hours {ticket.name} -m NOTE`, or delete that branch."
            )


async def work_through(stages: Stages, tickets: Sequence[Ticket], report: Report, at_once: int) -> None:
    """`report` gets each ticket as it ends, even one that a signal ends."""
    waiting = iter(tickets)
    running: dict[Ticket, asyncio.Task[None]] = {}

    def stop_if_asked() -> None:
        for ticket, task in running.items():
            if ticket.stop_file.exists() and not task.cancelling():
                task.cancel()

    async def work_on(ticket: Ticket) -> None:
        _take_passed_work(ticket)
        run = TicketRun(stages, ticket)
        task = asyncio.create_task(run.run())
        running[ticket] = task
        try:
            await asyncio.sleep(0)  # once it has begun, it can be stopped
            stop_if_asked()
            await task
        except asyncio.CancelledError:
            worker = asyncio.current_task()
            if worker and worker.cancelling():  # the whole queue is to stop, and not this ticket alone
                task.cancel()
                await asyncio.wait([task])
                raise
        finally:
            del running[ticket]
            result = _outcome(ticket, run.fork_point) | {
                "loops": run.loops,
                **stages.spent_on(ticket),
                "dir": str(stages.dir),
            }
            stages.add_result(result)
            report(ticket, result)

    async def take_tickets() -> None:
        for ticket in waiting:
            await work_on(ticket)

    asyncio.get_running_loop().add_signal_handler(STOP_SIGNAL, stop_if_asked)
    try:
        # One worker's error must not cut another's ticket off before its work is safe.
        endings = await asyncio.gather(*(take_tickets() for _ in tickets[:at_once]), return_exceptions=True)
    finally:
        asyncio.get_running_loop().remove_signal_handler(STOP_SIGNAL)
        signal.signal(STOP_SIGNAL, signal.SIG_IGN)
    errors = [ending for ending in endings if ending]
    if errors:
        raise errors[0]


def _take_passed_work(ticket: Ticket) -> None:
    """A loop that passed while the user's checkout was in the way need not be paid for twice."""
    record = ticket.record
    repository = ticket.repository
    if record.cause != Cause.DIRTY or repository.locate(record.detention)[0] != record.detained_work:
        return
    if repository.descends(record.detained_work, record.detained_from):  # an update may have come between
        with contextlib.suppress(BranchMoved, CheckoutInUse):
            repository.fast_forward(ticket.branch, record.detained_from, record.detained_work)
            ticket.say(f"Took the passed work from {record.detention}.")


def _outcome(ticket: Ticket, fork_point: str) -> dict[str, Any]:
    record = ticket.record
    result: dict[str, Any] = {
        "ticket": ticket.name,
        "outcome": "error",
        "branch": ticket.branch,
        "commit": None,
        "cause": None,
        "reason": record.reason or None,
        "changed_tests": [],
        "flaky": record.flaky,
    }
    if record.outcome == "detained":
        result.update(outcome="detained", branch=record.detention, cause=record.cause)
    elif record.outcome == "done":
        tests = changed_tests(ticket.repository.git, fork_point, record.verified)
        if tests:
            ticket.say("Read these changes to existing tests:" + "".join(f"\n  {path}" for path in tests))
        result.update(outcome="done", commit=record.verified, changed_tests=tests)
    return result

"""One run of a ticket: the order of its stages, and how it ends."""

import asyncio
import contextlib

from chalk.sdk import ChalkError, describe, make_agent
from chalk_tickets import prompts
from chalk_tickets.checks import Check, brief, with_failures
from chalk_tickets.detention import Cause, Detention, detain, unfinished_work
from chalk_tickets.installation import Installer
from chalk_tickets.loop import Goal
from chalk_tickets.loops import Loops
from chalk_tickets.review import review
from chalk_tickets.rubric import FAILS_AFRESH, first_check, last_check
from chalk_tickets.running import run_tests
from chalk_tickets.stages import Stages
from chalk_tickets.ticket import Ticket
from chalk_tickets.working_copy import WorkingCopy
from chalk_tickets.workspace import Workspace

_MAX_OLD_FAILURES = 2000


class TicketRun:
    def __init__(self, stages: Stages, ticket: Ticket) -> None:
        self._stages = stages
        self._ticket = ticket
        self._settings = stages.runner.settings
        self._tip = ticket.tip()
        self._work = self._tip
        """What a detention would get."""
        history = ticket.history(self._tip)
        self.fork_point = history.fork_point
        self._installer = Installer(stages.runner, ticket, history)
        self._unfinished = unfinished_work(ticket, self._tip)
        self._extra_details = ""
        """What a detention shows beside its reason."""
        self.loops = 0

    async def run(self) -> None:
        """How it ended is in the ticket's record. Cancelling it is a detention too."""
        ticket = self._ticket
        if (ticket.record.verified, ticket.record.rubric) == (self._tip, self._settings.test_cmd):
            ticket.update(outcome="done", reason="", cause="", detention="")
            ticket.say(f"Already verified at {self._tip[:12]}.")
            return
        ticket.update(outcome="running", reason="")
        try:
            self._stages.check_budget()
            await self._go_through_the_stages()
            self._finish()
        except Detention as detention:
            self._detain(detention.cause, detention.reason)
        except asyncio.CancelledError:
            self._detain(Cause.STOPPED, "It was stopped.")
            raise
        except Exception as error:
            self._fail(error)

    async def _go_through_the_stages(self) -> None:
        ticket = self._ticket
        spec = ticket.spec(self._tip)
        async with contextlib.AsyncExitStack() as stack:
            async with self._stages.begin(ticket, "setup") as stage:
                opening = self._installer.open(self._tip, stage, make_agent(self._settings))
                workspace = await stack.enter_async_context(opening)
                first = await first_check(self._installer, workspace, spec)
                await workspace.ignore_leftovers(workspace.transport.files)
                await workspace.reset()
            self._note_old_failures(first)
            copy = WorkingCopy(workspace, spec, self._installer.folders)
            loops = Loops(self._stages, self._installer, copy)
            try:
                await self._make_it_green(loops, first)
                await review(loops, self.fork_point)
            except BaseException:
                self._extra_details = loops.describe_last_words() + workspace.describe_refusals()
                raise
            finally:
                self.loops = loops.count
                self._tip = copy.tip
                self._work = copy.tip  # This stands if the next line is cancelled.
                self._work = await copy.rescue()
            # Freeing a large working copy takes a while, which the last check need not wait for.
            removal = asyncio.create_task(workspace.sandbox.remove())
            stack.push_async_callback(asyncio.wait, [removal])
            await last_check(self._stages, self._installer, ticket, self._tip)

    async def _make_it_green(self, loops: Loops, first: Check) -> None:
        """Tick every box, and leave the whole rubric green. `first` is its run before any loop."""
        copy = loops.copy
        rubric = self._settings.test_cmd
        is_green = first.ok
        if not is_green and self._ticket.record.cause == Cause.UNVERIFIED:
            # It has failed in three fresh sandboxes by now, which is no flake.
            self._ticket.update(failure=f"{FAILS_AFRESH}\n{first.summary}")
        elif not (is_green or copy.spec.first_open):
            is_green = await self._recheck(copy.workspace)
        await self._resume(copy)
        while copy.spec.first_open:
            checkpoint = copy.spec.first_open
            await loops.reach(Goal(checkpoint.title, checkpoint.text, checkpoint.test_cmd or rubric, checkpoint))
            is_green = not checkpoint.test_cmd
        if not is_green and loops.count:
            is_green = await self._recheck(copy.workspace)
        if not is_green:
            text = "Every checkpoint is ticked, but the whole rubric fails. Make it pass."
            await loops.reach(Goal("Make the whole rubric pass", text, rubric, may_need_nothing=True))

    def _note_old_failures(self, check: Check) -> None:
        ticket = self._ticket
        if check.ok:
            ticket.update(red_at_start="", old_failures=[])
        elif self.fork_point == self._tip:  # None of the student's work is in it.
            failures = check.failures[:_MAX_OLD_FAILURES]
            ticket.update(red_at_start=brief(check.summary), old_failures=failures)
            problem = with_failures("The rubric is already red before the ticket.", failures)
            ticket.say(
                f"warning: {problem} No checkpoint that it judges can pass until it is green. "
                f"If that is not this ticket's job, `chalk ticket stop {ticket.name}`."
            )

    async def _resume(self, copy: WorkingCopy) -> None:
        workspace = copy.workspace
        record = self._ticket.record
        if record.notes:
            await workspace.put(prompts.NOTES, record.notes.encode())
        if not self._unfinished:
            return
        if await workspace.transport.apply(workspace.sandbox, self._unfinished):
            copy.has_unsaved_work = True
            self._ticket.say(f"Going on with the work from {record.detention}.")
        else:
            self._ticket.say(f"The work on {record.detention} does not apply here, so it stays there.")
        self._unfinished = None

    async def _recheck(self, workspace: Workspace) -> bool:
        """Run the whole rubric on the branch's tip. If it is red, the next loop is told why."""
        async with self._stages.begin(self._ticket, "rubric") as stage:
            workspace.stage = stage
            check = await run_tests(workspace, self._settings.test_cmd, workspace.transport.base)
            stage.passed = check.ok
            stage.details = check.summary
        await workspace.reset()
        if not check.ok:
            self._ticket.update(failure=check.summary)
        return check.ok

    def _finish(self) -> None:
        ticket = self._ticket
        tip = self._tip
        if ticket.tip() != tip:
            raise Detention(Cause.MOVED, f"{ticket.branch} moved while Chalk worked on it.")
        ticket.update(outcome="done", verified=tip, rubric=self._settings.test_cmd, failure="", cause="", detention="")
        ticket.say(
            f"Done. The rubric passes on {tip[:12]} in a fresh sandbox. Next: `chalk ticket submit {ticket.name}`."
        )

    def _fail(self, error: Exception) -> None:
        has_work = self._work != self._tip
        is_a_bug = not isinstance(error, ChalkError | OSError)
        if has_work and is_a_bug:
            self._detain(Cause.FAULT, f"Chalk or a plugin failed, with {describe(error)}. The run has the traceback.")
            return
        if has_work:
            self._detain(Cause.FAULT, "A fault cut the work short.")
        self._ticket.update(outcome="error", reason=describe(error))
        self._ticket.say(f"error: {describe(error)}")

    def _detain(self, cause: Cause, reason: str) -> None:
        """A run that ends before it has taken up the last one's work hands that on."""
        detention = Detention(cause, reason + self._extra_details)
        if self._unfinished:
            detain(self._ticket, detention, self._ticket.record.detained_from, self._unfinished)
        else:
            detain(self._ticket, detention, self._tip, self._work)

"""One run of a ticket, from the check of its environment to the check of its last commit."""

import asyncio
import contextlib

from chalk.sdk import ChalkError, describe, make_agent
from chalk_git.bundles import changes_between
from chalk_tickets import prompts
from chalk_tickets.checks import Check, brief, listed
from chalk_tickets.detention import Cause, Detention, detain, unfinished_work
from chalk_tickets.loops import Goal, Loops, ProtectedChange
from chalk_tickets.preparation import Preparation
from chalk_tickets.protection import changed_tests
from chalk_tickets.stages import Stages
from chalk_tickets.ticket import Ticket
from chalk_tickets.workspace import Workspace

_MAX_OLD_FAILURES = 2000
_FAILS_AFRESH = (
    "It fails in a fresh sandbox, so it relies on an ignored file, an empty folder or a changed dependency, "
    "or is flaky."
)
_UNDO = (
    "Undo those changes, as with `git checkout HEAD -- PATH`, and reach the goal another way. The rest of your work "
    "is still in the tree. This is your one try. If they are truly needed, say that you are blocked."
)


class TicketRun:
    def __init__(self, stages: Stages, ticket: Ticket) -> None:
        self._stages = stages
        self._ticket = ticket
        self._settings = stages.runner.settings
        self._tip = self._work = ticket.tip()
        self._history = ticket.history(self._tip)
        self._preparation = Preparation(stages.runner, ticket, self._history)
        self._unfinished = unfinished_work(ticket, self._tip)
        self._circumstances = ""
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
            self._check_budget()
            await self._work_through()
            await self._verify()
        except Detention as detention:
            self._detain(detention.cause, detention.reason)
        except asyncio.CancelledError:
            self._detain(Cause.STOPPED, "It was stopped.")
            raise
        except Exception as error:
            self._fail(error)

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
        base = self._ticket.record.detained_from if self._unfinished else self._tip
        detain(self._ticket, Detention(cause, reason + self._circumstances), base, self._unfinished or self._work)

    async def _work_through(self) -> None:
        ticket = self._ticket
        rubric = self._settings.test_cmd
        spec = ticket.spec(self._tip)
        async with contextlib.AsyncExitStack() as stack:
            async with self._stages.begin(ticket, "setup") as stage:
                opening = self._preparation.open(self._tip, stage, make_agent(self._settings))
                workspace = await stack.enter_async_context(opening)
                first = await self._preparation.try_rubric(workspace, spec)
            self._note_old_failures(first)
            loops = Loops(workspace, spec, self._preparation.installed)
            try:
                is_green = first.ok
                if not is_green and ticket.record.cause == Cause.UNVERIFIED:
                    # It has failed in three fresh sandboxes by now, which is no flake.
                    ticket.update(failure=f"{_FAILS_AFRESH}\n{first.summary}")
                elif not (is_green or spec.first_open):
                    is_green = await self._recheck(workspace)
                await self._resume(loops)
                while loops.spec.first_open:
                    checkpoint = loops.spec.first_open
                    goal = Goal(checkpoint.title, checkpoint.text, checkpoint.test_cmd or rubric, checkpoint)
                    await self._reach(loops, goal)
                    is_green = not checkpoint.test_cmd
                if not is_green and self.loops:
                    is_green = await self._recheck(workspace)
                if not is_green:
                    text = "Every checkpoint is ticked, but the whole rubric fails. Make it pass."
                    await self._reach(loops, Goal("Make the whole rubric pass", text, rubric, may_need_nothing=True))
                await self._review(loops)
            except BaseException:
                self._circumstances = _circumstances(loops)
                raise
            finally:
                self._tip = self._work = loops.tip
                self._work = await loops.rescue()

    def _note_old_failures(self, check: Check) -> None:
        ticket = self._ticket
        if check.ok:
            ticket.update(red_at_start="", old_failures=[])
        elif self._history.fork == self._tip:  # none of the student's work is in it
            failures = check.failures[:_MAX_OLD_FAILURES]
            ticket.update(red_at_start=brief(check.summary), old_failures=failures)
            names = f" Failing: {listed(failures)}." if failures else ""
            ticket.say(
                f"warning: The rubric is already red before the ticket.{names} No checkpoint that it judges can pass "
                f"until it is green. If that is not this ticket's job, `chalk ticket stop {ticket.name}`."
            )

    async def _resume(self, loops: Loops) -> None:
        workspace = loops.workspace
        record = self._ticket.record
        if record.notes:
            await workspace.put(prompts.NOTES, record.notes.encode())
        if not self._unfinished:
            return
        if await workspace.transport.apply(workspace.sandbox, self._unfinished):
            loops.has_unsaved_work = True
            self._ticket.say(f"Going on with the work from {record.detention}.")
        else:
            self._ticket.say(f"The work on {record.detention} does not apply here, so it stays there.")
        self._unfinished = None

    async def _reach(self, loops: Loops, goal: Goal) -> None:
        """Take loops until one passes. The first that changes a protected file does not count as a failure."""
        ticket = self._ticket
        failures = 0
        was_warned = False
        while failures < self._settings.max_failures:
            self._check_budget()
            if self.loops == self._settings.max_loops:
                raise Detention(Cause.LIMIT, f"It has taken {self.loops} loops, which is `max_loops`.")
            try:
                failure = await self._take_loop(loops, goal)
            except ProtectedChange as change:
                if was_warned or self.loops == self._settings.max_loops:
                    raise Detention(Cause.PROTECTED, str(change)) from None
                was_warned = True
                ticket.update(failure=f"{change} {_UNDO}")
                ticket.say(f"{change} It gets one try to undo that.")
                continue
            ticket.update(failure=failure)
            if not failure:
                ticket.say(f"Passed, {loops.spec.progress}, as {loops.tip[:12]}.")
                return
            ticket.say(f"Failed. {brief(failure)}")
            failures += 1
        self._check_budget()
        reason = f'{failures} loops in a row failed at "{goal.subject}". {brief(ticket.record.failure)}'
        raise Detention(Cause.FAILURES, reason)

    async def _take_loop(self, loops: Loops, goal: Goal) -> str:
        self.loops += 1
        self._ticket.say(f"Loop {self.loops}: {goal.subject}")
        async with self._stages.begin(self._ticket, "loop") as stage:
            loops.workspace.stage = stage
            try:
                failure = await loops.take(goal)
            except (Detention, ProtectedChange) as error:  # these are verdicts, so the stage ends well
                verdict = error
                stage.details = str(error)
            else:
                stage.passed = not failure
                stage.details = failure or f"The branch is at {loops.tip}."
                return failure
        raise verdict

    def _check_budget(self) -> None:
        if self._stages.is_budget_spent:
            raise Detention(Cause.LIMIT, f"The budget of ${self._settings.budget_usd:g} (`budget_usd`) is spent.")

    async def _recheck(self, workspace: Workspace) -> bool:
        """Run the whole rubric on the branch's tip. If it is red, the next loop is told why."""
        transport = workspace.transport
        async with self._stages.begin(self._ticket, "rubric") as stage:
            workspace.stage = stage
            check = await workspace.check_allowing_for_flakes(self._settings.test_cmd, transport.base)
            stage.passed = check.ok
            stage.details = check.summary
        await transport.reset(workspace.sandbox)
        if not check.ok:
            self._ticket.update(failure=check.summary)
        return check.ok

    async def _review(self, loops: Loops) -> None:
        ticket = self._ticket
        if not self._settings.review or loops.tip == self._history.fork:
            ticket.update(review="off", findings=[], findings_note="", reviewed="")
            return
        was_answered = bool(ticket.record.findings_note) and not self.loops
        if ticket.record.reviewed != loops.tip and not was_answered:
            await self._ask_for_a_review(loops)
        if ticket.record.review == "open":
            await self._settle_findings(loops)

    async def _ask_for_a_review(self, loops: Loops) -> None:
        ticket = self._ticket
        workspace = loops.workspace
        git = ticket.repository.git
        self._check_budget()
        diff = git.read("diff-tree", "-p", "--find-renames", self._history.fork, loops.tip, "--")
        tests = changed_tests(changes_between(git, self._history.fork, loops.tip))
        notes = [lesson.note for lesson in ticket.ledger.lessons() if lesson.ticket == ticket.name]
        async with self._stages.begin(ticket, "review") as stage:
            workspace.stage = stage
            await workspace.put(prompts.DIFF, diff)
            reply = await workspace.ask(prompts.for_review(loops.spec, diff.decode(errors="replace"), tests, notes))
            findings = prompts.findings_in(reply)
            await workspace.transport.reset(workspace.sandbox)
            stage.passed = findings == []
            stage.details = "\n".join(f"- {each}" for each in findings or ())
        if findings is None:
            self._check_budget()
            ticket.update(review="no verdict", findings=[], findings_note="", reviewed="")
        else:
            ticket.update(review="open" if findings else "approved", findings=findings, findings_note="")
            ticket.update(reviewed=loops.tip)
        ticket.say(f"The review found:\n{stage.details}" if findings else f"Review: {ticket.record.review}.")

    async def _settle_findings(self, loops: Loops) -> None:
        """The student fixes them; or it answers them, and the review agrees; or a person's note overrules them."""
        record = self._ticket.record
        note = record.findings_note
        before = loops.tip
        text = prompts.goal_for_findings(record.findings, note)
        await self._reach(loops, Goal("Fix what the review found", text, self._settings.test_cmd, None, bool(note)))
        if loops.tip != before:
            outcome = "fixed"
        elif note:
            outcome = "dismissed"
        else:
            outcome = "withdrawn"
        self._ticket.update(review=outcome, reviewed=loops.tip, findings_note="")
        self._ticket.say(f"Review: its findings were {outcome}.")

    async def _verify(self) -> None:
        ticket = self._ticket
        tip = self._tip
        check = await self._check_afresh()
        if not (check.ok or check.timed_out):
            # In the same sandbox, a second run might pass only through what the first one left.
            ticket.say("The last check failed. It runs once more in another sandbox, in case the tests are flaky.")
            first = check
            check = await self._check_afresh()
            if check.ok:
                ticket.note_flaky(first.failures or [self._settings.test_cmd])
        if not check.ok:
            ticket.update(failure=_FAILS_AFRESH)
            raise Detention(Cause.UNVERIFIED, f"{_FAILS_AFRESH} {brief(check.summary)}")
        if ticket.tip() != tip:
            raise Detention(Cause.MOVED, f"{ticket.branch} moved while Chalk worked on it.")
        ticket.update(outcome="done", verified=tip, rubric=self._settings.test_cmd, failure="", cause="", detention="")
        ticket.say(
            f"Done. The rubric passes on {tip[:12]} in a fresh sandbox. Next: `chalk ticket submit {ticket.name}`."
        )

    async def _check_afresh(self) -> Check:
        async with self._stages.begin(self._ticket, "verify") as stage:
            async with self._preparation.open(self._tip, stage, None) as workspace:
                check = await self._preparation.grade(workspace)
            stage.passed = check.ok
            stage.details = check.summary
        self._circumstances = _refusals(workspace)
        return check


def _circumstances(loops: Loops) -> str:
    said = "".join(f"\n  > {line}" for line in loops.account.splitlines())
    return (f"\nThe agent said:{said}" if said else "") + _refusals(loops.workspace)


def _refusals(workspace: Workspace) -> str:
    return f"\nThe sandbox was refused {listed(workspace.refused)}. See `allow`." if workspace.refused else ""

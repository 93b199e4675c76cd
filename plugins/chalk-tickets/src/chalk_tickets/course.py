"""One run of a ticket, from the check of its environment to the check of its last commit."""

import asyncio
import contextlib

from chalk.sdk import ChalkError, Runner, describe, make_agent
from chalk_git.bundles import changes_between
from chalk_tickets import prompts
from chalk_tickets.detention import Cause, Detention, detain, unfinished_work
from chalk_tickets.evidence import Evidence
from chalk_tickets.loops import Goal, Loops
from chalk_tickets.preparation import Preparation
from chalk_tickets.protection import changed_tests
from chalk_tickets.room import Check, Room
from chalk_tickets.ticket import Ticket


class Course:
    def __init__(self, runner: Runner, evidence: Evidence, ticket: Ticket) -> None:
        self._evidence, self._ticket, self._settings = evidence, ticket, runner.settings
        self._runner = runner
        self._tip = self._work = ticket.tip()
        self._history = ticket.history(self._tip)
        self._preparation = Preparation(runner, ticket, self._history)
        self._unfinished = unfinished_work(ticket, self._tip)
        self.loops = 0

    async def run(self) -> None:
        """How it ended is in the ticket's record. Cancelling it is a detention too."""
        ticket, record = self._ticket, self._ticket.record
        if (record.verified, record.rubric) == (self._tip, self._settings.test_cmd):
            ticket.update(outcome="done", reason="")
            ticket.say(f"Already verified at {self._tip[:12]}.")
            return
        ticket.update(outcome="running", reason="")
        try:
            self._check_budget()
            await self._work_through()
            await self._verify()
        except Detention as detention:
            self._detain(detention)
        except asyncio.CancelledError:
            self._detain(Detention(Cause.STOPPED, "It was stopped."))
            raise
        except (ChalkError, OSError) as error:
            if self._work != self._tip:
                self._detain(Detention(Cause.FAULT, "A fault cut the work short."))
            ticket.update(outcome="error", reason=describe(error))
            ticket.say(f"error: {describe(error)}")

    def _detain(self, why: Detention) -> None:
        """A run that ends before it has taken up the last one's work hands that on."""
        base = self._ticket.record.detained_from if self._unfinished else self._tip
        detain(self._ticket, why, base, self._unfinished or self._work)

    async def _work_through(self) -> None:
        ticket, preparation, rubric = self._ticket, self._preparation, self._settings.test_cmd
        spec = ticket.spec(self._tip)
        async with contextlib.AsyncExitStack() as stack:
            async with self._evidence.stage(self._runner, ticket, "setup") as stage:
                room = await stack.enter_async_context(preparation.open(self._tip, stage, make_agent(self._settings)))
                check: Check | None = await preparation.try_rubric(room, spec)
            loops = Loops(room, spec, preparation.installed)
            try:
                await self._resume(room, loops)
                while checkpoint := loops.spec.first_open:
                    await self._reach(
                        loops, Goal(checkpoint.title, checkpoint.text, checkpoint.test_cmd or rubric, checkpoint)
                    )
                    check = await self._recheck(room) if checkpoint.test_cmd and not loops.spec.first_open else None
                if check and not check.ok:
                    ticket.update(failure=f"{ticket.record.failure}\n{check.summary}".strip())
                    goal = "Every checkpoint is ticked, but the whole rubric fails. Make it pass."
                    await self._reach(loops, Goal("Make the whole rubric pass", goal, rubric))
                await self._review(loops)
            finally:
                self._tip = self._work = loops.tip
                self._work = await loops.rescue()

    async def _resume(self, room: Room, loops: Loops) -> None:
        record = self._ticket.record
        if record.notes:
            await room.put(prompts.NOTES, record.notes.encode())
        if not self._unfinished:
            return
        if await room.transport.apply(room.sandbox, self._unfinished):
            loops.has_unsaved_work = True
            self._ticket.say(f"Going on with the work from {record.detention}.")
        else:
            self._ticket.say(f"The work on {record.detention} does not apply here, so it stays there.")
        self._unfinished = None

    async def _reach(self, loops: Loops, goal: Goal) -> None:
        """Take loops until one passes."""
        ticket, settings = self._ticket, self._settings
        for _ in range(settings.max_failures):
            self._check_budget()
            if self.loops == settings.max_loops:
                raise Detention(Cause.LIMIT, f"It has taken {self.loops} loops, which is `max_loops`.")
            self.loops += 1
            ticket.say(f"Loop {self.loops}: {goal.subject}")
            async with self._evidence.stage(self._runner, ticket, "loop") as stage:
                loops.room.begin(stage)
                detention = await loops.take(goal, self._evidence.dollars_left)
            if detention:
                raise detention
            if stage.passed:
                ticket.say(f"Passed, {loops.spec.progress}, as {loops.tip[:12]}.")
                return
            ticket.say(f"Failed. {_brief(stage.details)}")
        self._check_budget()
        reason = f'{settings.max_failures} loops in a row failed at "{goal.subject}". {_brief(ticket.record.failure)}'
        raise Detention(Cause.FAILURES, reason)

    def _check_budget(self) -> None:
        if self._evidence.dollars_left == 0:
            raise Detention(Cause.LIMIT, f"The budget of ${self._settings.budget_usd:g} (`budget_usd`) is spent.")

    async def _recheck(self, room: Room) -> Check:
        async with self._evidence.stage(self._runner, self._ticket, "rubric") as stage:
            room.begin(stage)
            check = await room.check(self._settings.test_cmd)
            stage.passed, stage.details = check.ok, check.summary
        await room.transport.reset(room.sandbox)
        return check

    async def _review(self, loops: Loops) -> None:
        ticket, room, fork, git = self._ticket, loops.room, self._history.fork, self._ticket.repository.git
        if not self._settings.review or loops.tip == fork:
            ticket.update(review="off", findings=[])
            return
        self._check_budget()
        diff = git.read("diff-tree", "-p", "--find-renames", fork, loops.tip, "--")
        tests = changed_tests(changes_between(git, fork, loops.tip))
        async with self._evidence.stage(self._runner, ticket, "review") as stage:
            room.begin(stage)
            await room.put(prompts.DIFF, diff)
            prompt = prompts.for_review(loops.spec, diff.decode(errors="replace"), tests)
            findings = prompts.findings_in(await room.ask(prompt, self._evidence.dollars_left))
            await room.transport.reset(room.sandbox)
            stage.passed, stage.details = findings == [], "\n".join(f"- {each}" for each in findings or ())
        verdict = "fixed" if findings else "approved" if stage.passed else "no verdict"
        ticket.say(f"The review found:\n{stage.details}" if findings else f"Review: {verdict}.")
        if findings:
            goal = f"Fix what a review of the ticket's work found:\n{stage.details}"
            await self._reach(loops, Goal("Fix what the review found", goal, self._settings.test_cmd))
        elif findings is None:
            self._check_budget()
        ticket.update(review=verdict, findings=findings or [])

    async def _verify(self) -> None:
        ticket, tip = self._ticket, self._tip
        async with self._evidence.stage(self._runner, ticket, "verify") as stage:
            async with self._preparation.open(tip, stage, None) as room:
                check = await self._preparation.grade(room)
            stage.passed, stage.details = check.ok, check.summary
        if not check.ok:
            reason = (
                "It fails in a fresh sandbox, so it relies on an ignored file, an empty folder or a changed "
                "dependency, or is flaky."
            )
            ticket.update(failure=reason)
            raise Detention(Cause.UNVERIFIED, f"{reason} {_brief(check.summary)}")
        if ticket.tip() != tip:
            raise Detention(Cause.MOVED, f"{ticket.branch} moved while Chalk worked on it.")
        ticket.update(outcome="done", verified=tip, rubric=self._settings.test_cmd, failure="", cause="", detention="")
        ticket.say(
            f"Done. The rubric passes on {tip[:12]} in a fresh sandbox. Next: `chalk ticket submit {ticket.name}`."
        )


def _brief(summary: str) -> str:
    """The first line, and the last few."""
    first, *rest = summary.split("\n")
    return "\n  ".join([first, *(line[:300] for line in rest[-12:])])

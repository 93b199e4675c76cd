"""One loop: the student's turn, the host's look at the commit, the rubric, and the fast-forward.

A box is ticked only if the student finished its turn, and the rubric was green on a commit with all of its work.
"""

import contextlib
from dataclasses import dataclass

from chalk.sdk import FINISHED, Reply, printable
from chalk_git.bundles import Refused, Work
from chalk_tickets import prompts
from chalk_tickets.checks import Check, listed, old_and_new
from chalk_tickets.detention import Cause, Detention
from chalk_tickets.installation import Installer
from chalk_tickets.running import run_tests
from chalk_tickets.spec import MAX_SPEC, Checkpoint
from chalk_tickets.working_copy import WorkingCopy

_MAX_NOTES = 16_000
_MAX_COMPLAINT = 1000
_MAX_ACCOUNT = 1500
_UNCHANGED = "The loop changed nothing."
_NOT_TICKED = "so nothing is ticked. Its work so far is kept for the next loop."


@dataclass(frozen=True)
class Goal:
    subject: str
    text: str
    test_cmd: str
    checkpoint: Checkpoint | None = None
    may_need_nothing: bool = False
    """Whether a finished turn with no change meets it, without a review's word for that."""


class Loop:
    def __init__(self, copy: WorkingCopy, installer: Installer, goal: Goal) -> None:
        self._copy = copy
        self._installer = installer
        self._goal = goal
        self._workspace = copy.workspace
        self._ticket = copy.workspace.ticket
        self.account = ""
        """The end of what the student said."""

    async def take(self, rules: str) -> str:
        """Say why it failed, if it did. Raises `Detention` or `ProtectedChange`. `rules` are the repository's."""
        workspace = self._workspace
        reply = await self._take_turn(rules)
        blocker = prompts.blocker_in(reply)
        if blocker:
            self.account = ""  # The reason quotes it.
            raise Detention(Cause.BLOCKER, f"The agent is blocked: {blocker}")
        unfinished = await self._why_unfinished(reply)
        self._ticket.record.turn_finished = not unfinished
        if unfinished:
            with contextlib.suppress(Refused):  # The next loop hears of that, if it still holds then.
                await self._copy.collect(self._goal.subject, self._copy.spec)
                await workspace.transport.unstage(workspace.sandbox)
            return unfinished
        try:
            return await self._grade()
        except Refused as refusal:
            return f"The work could not be committed. {refusal}"

    async def _take_turn(self, rules: str) -> Reply:
        copy = self._copy
        ticket = self._ticket
        record = ticket.record
        workspace = self._workspace
        briefing = prompts.Briefing(
            goal=self._goal.text,
            test_cmd=self._goal.test_cmd,
            folder=ticket.project,
            failure=record.failure,
            red_at_start=record.red_at_start,
            lessons=ticket.ledger.lessons_for(ticket.name, f"{self._goal.text}\n{record.failure}\n{copy.spec.text}"),
            notes=record.notes,
            protected=copy.protection.describe(copy.files),
            submodules=[each.path for each in workspace.transport.contents.submodules],
            ignored=workspace.leftovers.patterns,
            rules=rules,
        )
        copy.has_unsaved_work = True
        record.turn_finished = False
        reply = await workspace.ask(prompts.for_loop(briefing, copy.spec))
        self.account = printable(reply.text[-_MAX_ACCOUNT:]).strip()
        notes = await workspace.get(prompts.NOTES, MAX_SPEC)
        if notes is not None:
            record.notes = notes[-_MAX_NOTES:].decode(errors="replace")
        return reply

    async def _why_unfinished(self, reply: Reply) -> str:
        if reply.stop_reason != FINISHED:
            # An agent logs its exit status and its errors.
            complaints = [printable(event["text"]).strip() for event in self._workspace.stage.events("log")]
            lines = [complaint[-_MAX_COMPLAINT:] for complaint in complaints[-2:]]
            return "\n".join([f"The agent's turn was cut short ({reply.stop_reason}), {_NOT_TICKED}", *lines])
        what_is_left = prompts.unfinished_in(reply)
        if what_is_left:
            return f"The agent said that it has not finished, {_NOT_TICKED}\n{what_is_left}"
        set_aside = await self._workspace.transport.newly_set_aside(self._workspace.sandbox)
        if set_aside:
            return (
                f"The agent left work in {listed(set_aside)}, which no commit would hold, {_NOT_TICKED}\n"
                "Bring what is wanted of it into the files. What stays there is then discarded."
            )
        return ""

    async def _grade(self) -> str:
        """Keep the work if it passes, and otherwise hand it back and say why."""
        copy = self._copy
        goal = self._goal
        workspace = self._workspace
        spec = copy.spec
        if goal.checkpoint:
            spec = spec.ticked(goal.checkpoint)
        work = await copy.collect_unless_protected(goal.subject, spec)
        is_unchanged = copy.changes_only_the_spec(work)
        files = copy.files_after(work)
        if self._installer.is_stale(workspace, files):
            setup = await self._installer.set_up_again(workspace, files)
            if not setup.ok:
                await copy.hand_back(work)
                return setup.summary
            work = await copy.collect_unless_protected(goal.subject, spec)  # Setup may have updated a lock file.
            self._installer.mark_installed(workspace, copy.files_after(work))
        failure = await self._judge(work, is_unchanged=is_unchanged)
        has_something_to_commit = goal.checkpoint or not is_unchanged
        if failure or not has_something_to_commit:
            await copy.hand_back(work)
            return failure
        workspace.stage.passed = True
        await copy.keep(work, spec)
        if self.account:
            self._ticket.record.accounts[goal.subject] = self.account
        return ""

    async def _judge(self, work: Work, *, is_unchanged: bool) -> str:
        """Why `work` does not meet the goal. Empty if it does."""
        check = await run_tests(self._workspace, self._goal.test_cmd, work.commit)
        if not check.ok and is_unchanged:
            return f"{_UNCHANGED} {self._explain(check)}"
        if not check.ok:
            return self._explain(check)
        if is_unchanged:
            return await self._review_unchanged_work(work)
        return ""

    def _explain(self, check: Check) -> str:
        record = self._ticket.record
        if record.red_at_start and self._goal.test_cmd == self._workspace.settings.test_cmd:
            return f"{check.summary}\n{old_and_new(check, record.old_failures)}"
        return check.summary

    async def _review_unchanged_work(self, work: Work) -> str:
        """A green rubric proves nothing of a loop with no change. The student must say why, and a review agree."""
        copy = self._copy
        if self._goal.may_need_nothing or self._ticket.record.fixed_at == copy.tip:
            return ""
        if not self.account:
            return f"{_UNCHANGED} If nothing needs changing, say so in your answer, with the evidence."
        self._ticket.say("The agent changed nothing, so a review checks that nothing was needed.")
        await self._workspace.reset(work.commit)
        await copy.untick()  # The review must not see the box ticked.
        prompt = prompts.for_confirmation(self._goal.text, self.account, copy.spec)
        findings = prompts.findings_in(await self._workspace.ask(prompt, "review-"))
        if findings is None:
            return f"{_UNCHANGED} A review did not confirm that nothing was needed."
        if findings:
            return "\n- ".join([f"{_UNCHANGED} A review found that something is needed:", *findings])
        self._ticket.say("The review agrees.")
        return ""

"""One loop: the student's turn, the host's look at the commit, the rubric, and the fast-forward.

A box is ticked only if the student finished its turn, and the rubric was green on a commit with all of its work.
"""

import asyncio
import contextlib
import os
import posixpath
from dataclasses import dataclass

from chalk.sdk import FINISHED, ChalkError, Reply, printable
from chalk_git.bundles import Refused, Work, blob_id
from chalk_git.repository import BranchMoved, CheckoutInUse
from chalk_git.shared import SUBMODULE_EDITS
from chalk_tickets import prompts
from chalk_tickets.checks import Check, listed, old_and_new
from chalk_tickets.detention import Cause, Detention
from chalk_tickets.protection import RULES, Protection
from chalk_tickets.spec import MAX_SPEC, Checkpoint, Spec
from chalk_tickets.ticket import UNPASSED
from chalk_tickets.workspace import Workspace

_MAX_NOTES = 16_000
_MAX_COMPLAINT = 1000
_MAX_ACCOUNT = 1500
_MAX_SUBMODULE_EDITS = 64 << 20
_UNCHANGED = "The loop changed nothing."


@dataclass(frozen=True)
class Goal:
    subject: str
    text: str
    test_cmd: str
    checkpoint: Checkpoint | None = None
    may_need_nothing: bool = False
    """Whether a finished turn with no change meets it, without a review's word for that."""


class ProtectedChange(Exception):
    """The loop's work changes what the student may not. It is still in the tree, for the student to undo."""


class Loops:
    """The loops in one workspace.

    The commit is made before the rubric runs, so it holds none of the rubric's leftovers, and the host has the
    work whatever happens to the sandbox. No branch points at it until the rubric is green.
    """

    def __init__(self, workspace: Workspace, spec: Spec, installed: list[str]) -> None:
        self.workspace = workspace
        self.spec = spec
        self.ticket = ticket = workspace.ticket
        self._transport = workspace.transport
        self._sandbox = workspace.sandbox
        self._repository = ticket.repository
        self._files = workspace.transport.files
        stages = os.path.relpath(workspace.stage.dir.parent, self._repository.root)
        ticket.update(reserved=[*installed, stages])
        self._protection = Protection(self._repository, workspace.settings, spec, ticket.record.reserved)
        self._rules = self._standing_rules()
        self._work: Work | None = None
        self._edited_submodules: list[str] = []
        self._passed = False
        self.has_unsaved_work = False
        self.account = ""
        """The end of what the student last said."""

    @property
    def tip(self) -> str:
        return self._transport.base

    def _standing_rules(self) -> str:
        paths = [posixpath.join(folder, name) for folder in ("", self.ticket.project) for name in RULES]
        blobs = dict.fromkeys(self._files[path] for path in paths if path in self._files)
        return "\n\n".join(self._repository.blob(blob).decode("utf-8-sig", "replace") for blob in blobs)

    async def take(self, goal: Goal) -> str:
        """Take a loop, and say why it failed, if it did. Raises `Detention` or `ProtectedChange`."""
        reply = await self._take_turn(goal)
        blocker = prompts.blocker_in(reply)
        if blocker:
            self.account = ""  # the reason quotes it
            raise Detention(Cause.BLOCKER, f"The agent is blocked: {blocker}")
        unfinished = self._why_unfinished(reply)
        self.ticket.record.turn_finished = not unfinished
        if unfinished:
            with contextlib.suppress(Refused):  # the next loop hears of that, if it still holds then
                await self._collect(goal.subject, self.spec)
                await self._transport.unstage(self._sandbox)
            return unfinished
        try:
            return await self._grade(goal)
        except Refused as refusal:
            return f"The work could not be committed. {refusal}"

    async def _take_turn(self, goal: Goal) -> Reply:
        workspace = self.workspace
        record = self.ticket.record
        briefing = prompts.Briefing(
            goal=goal.text,
            test_cmd=goal.test_cmd,
            folder=self.ticket.project,
            failure=record.failure,
            red_at_start=record.red_at_start,
            lessons=self.ticket.ledger.lessons_for(
                self.ticket.name, f"{goal.text}\n{record.failure}\n{self.spec.text}"
            ),
            notes=record.notes,
            protected=self._protection.describe(self._files),
            submodules=[each.path for each in self._transport.contents.submodules],
            ignored=workspace.leftovers.patterns,
            rules=self._rules,
        )
        self.has_unsaved_work = True
        self.account = ""
        record.turn_finished = False
        reply = await workspace.ask(prompts.for_loop(briefing, self.spec))
        self.account = printable(reply.text[-_MAX_ACCOUNT:]).strip()
        notes = await workspace.get(prompts.NOTES, MAX_SPEC)
        if notes is not None:
            record.notes = notes[-_MAX_NOTES:].decode(errors="replace")
        return reply

    def _why_unfinished(self, reply: Reply) -> str:
        kept = "so nothing is ticked. Its work so far is kept for the next loop."
        if reply.stop_reason != FINISHED:
            # An agent logs its exit status and its errors.
            complaints = [printable(event["text"]).strip() for event in self.workspace.stage.events("log")]
            lines = [complaint[-_MAX_COMPLAINT:] for complaint in complaints[-2:]]
            return "\n".join([f"The agent's turn was cut short ({reply.stop_reason}), {kept}", *lines])
        what_is_left = prompts.unfinished_in(reply)
        return f"The agent said that it has not finished, {kept}\n{what_is_left}" if what_is_left else ""

    async def _grade(self, goal: Goal) -> str:
        """Keep the work if it passes, and otherwise say why it did not."""
        workspace = self.workspace
        spec = self.spec.ticked(goal.checkpoint) if goal.checkpoint else self.spec
        work = await self._collect_unless_protected(goal, spec)
        is_unchanged = all(each.path == self.ticket.spec_path for each in work.changes)
        if workspace.needs_setup(self._files_after(work)):
            check = await workspace.set_up_again(self._files_after(work))
            if not check.ok:
                return await self._reopen(work, check.summary)
            work = await self._collect_unless_protected(goal, spec)  # setup may have brought a lock file up to date
            workspace.mark_installed(self._files_after(work))
        check = await workspace.check_allowing_for_flakes(goal.test_cmd, work.commit)
        if not check.ok:
            failure = self._explain(check, goal)
            return await self._reopen(work, f"{_UNCHANGED} {failure}" if is_unchanged else failure)
        if is_unchanged:
            doubt = await self._doubt_that_nothing_is_needed(goal, work)
            if doubt or not goal.checkpoint:  # with no box to tick, there is nothing to commit
                return await self._reopen(work, doubt)
        await self._keep(work, spec)
        if self.account:
            self.ticket.record.accounts[goal.subject] = self.account
        return ""

    def _explain(self, check: Check, goal: Goal) -> str:
        record = self.ticket.record
        if record.red_at_start and goal.test_cmd == self.workspace.settings.test_cmd:
            return f"{check.summary}\n{old_and_new(check, record.old_failures)}"
        return check.summary

    async def _doubt_that_nothing_is_needed(self, goal: Goal, work: Work) -> str:
        """A green rubric proves nothing of a loop with no change. The student must say why, and a review agree."""
        if goal.may_need_nothing or self.ticket.record.fixed_at == self.tip:
            return ""
        if not self.account:
            return f"{_UNCHANGED} If nothing needs changing, say so in your answer, with the evidence."
        self.ticket.say("The agent changed nothing, so a review checks that nothing was needed.")
        await self._transport.reset(self._sandbox, work.commit)
        await self.workspace.put(self.ticket.spec_path, self.spec.content)  # it must not see the box ticked
        reply = await self.workspace.ask(prompts.for_confirmation(goal.text, self.account, self.spec), "review-")
        findings = prompts.findings_in(reply)
        if findings is None:
            return f"{_UNCHANGED} A review did not confirm that nothing was needed."
        if findings:
            return "\n- ".join([f"{_UNCHANGED} A review found that something is needed:", *findings])
        self.ticket.say("The review agrees.")
        return ""

    async def _collect(self, subject: str, spec: Spec) -> Work:
        workspace = self.workspace
        path = self.ticket.spec_path
        # Boxes are Chalk's. Any other edit is left for the host to find in the commit.
        written = await workspace.get(path, 2 * MAX_SPEC)
        if written is not None and spec.says_the_same(written):
            await workspace.put(path, spec.content)
        bundle = workspace.stage.io / "out.bundle"
        self._work = await self._transport.collect(self._sandbox, self.ticket.message(subject), bundle)
        self.has_unsaved_work = False
        self._edited_submodules = await self._transport.edited_submodules(self._sandbox)
        if self._edited_submodules:
            kept = workspace.stage.io / "submodules.diff"
            kept.write_bytes(await workspace.get(SUBMODULE_EDITS, _MAX_SUBMODULE_EDITS) or b"")
            self.ticket.say(f"No commit can hold the agent's changes inside a submodule. They are in {kept}.")
        return self._work

    async def _collect_unless_protected(self, goal: Goal, spec: Spec) -> Work:
        work = await self._collect(goal.subject, spec)
        path = self.ticket.spec_path
        broken = self._protection.broken_by(each for each in work.changes if each.path != path)
        broken += [f"{submodule} (a submodule)" for submodule in self._edited_submodules]
        if not self._holds(self._files_after(work).get(path), spec):
            broken.append(path)
        if broken:
            await self._transport.unstage(self._sandbox)
            await self.workspace.put(path, self.spec.content)
            raise ProtectedChange(f"The agent changed protected files: {listed(broken)}.")
        return work

    def _holds(self, blob: str | None, spec: Spec) -> bool:
        if not blob:
            return False
        if blob == blob_id(spec.content, like=blob):
            return True
        # Attributes may have had git change the line ends.
        return self._repository.blob(blob).splitlines() == spec.content.splitlines()

    def _files_after(self, work: Work) -> dict[str, str]:
        files = self._files.copy()
        for change in work.changes:
            if change.new:
                files[change.path] = change.new
            else:
                files.pop(change.path, None)
        return files

    async def _keep(self, work: Work, spec: Spec) -> None:
        self._passed = self.workspace.stage.passed = True
        tidying = asyncio.create_task(self._transport.reset(self._sandbox, work.commit))
        tidying.add_done_callback(lambda task: task.cancelled() or task.exception())  # it may never be awaited
        await asyncio.sleep(0)  # the sandbox tidies up while the host moves the branch
        try:
            self._repository.fast_forward(self.ticket.branch, self.tip, work.commit)
        except (BranchMoved, CheckoutInUse) as error:
            raise Detention(Cause.MOVED if isinstance(error, BranchMoved) else Cause.DIRTY, str(error)) from None
        self._files = self._files_after(work)
        self.spec = spec
        self._transport.base = work.commit
        self._work = None
        self._passed = False
        await tidying

    async def _reopen(self, work: Work, failure: str) -> str:
        await self._transport.uncommit(self._sandbox, work.commit)
        await self.workspace.put(self.ticket.spec_path, self.spec.content)
        return failure

    async def rescue(self) -> str:
        """A commit with all that has not reached the branch, which is `tip` if there is nothing."""
        path = self.ticket.spec_path
        if self.has_unsaved_work:
            with contextlib.suppress(ChalkError):  # the last loop's commit is then the best there is
                await self._sandbox.end_turn()
                await self._collect(UNPASSED, self.spec)
        work = self._work
        if not work:
            return self.tip
        if self._passed:
            return work.commit
        blob = self._files_after(work).get(path)
        written = self._repository.blob(blob) if blob else self.spec.content
        content = self.spec.content if self.spec.says_the_same(written) else written
        if content == self.spec.content and all(each.path == path for each in work.changes):
            return self.tip
        return self._repository.commit_file(self.tip, path, content, self.ticket.message(UNPASSED), tree_of=work.commit)

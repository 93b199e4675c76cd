"""One loop: the student's turn, the host's look at the commit, the rubric, and the fast-forward."""

import asyncio
import contextlib
import os
from dataclasses import dataclass

from chalk.sdk import FINISHED, ChalkError, printable
from chalk_git.bundles import Refused, Work, blob_id
from chalk_git.repository import BranchMoved, CheckoutInUse
from chalk_tickets import prompts
from chalk_tickets.detention import Cause, Detention
from chalk_tickets.protection import RULES, Protection
from chalk_tickets.room import Room
from chalk_tickets.spec import MAX_SPEC, Checkpoint, Spec
from chalk_tickets.ticket import UNPASSED

_MAX_NOTES, _MAX_COMPLAINT = 16_000, 1000


@dataclass(frozen=True)
class Goal:
    subject: str
    text: str
    test_cmd: str
    checkpoint: Checkpoint | None = None


class Loops:
    """The loops in one room.

    The commit is made before the rubric runs, so it holds none of the rubric's leftovers, and the host has the
    work whatever happens to the sandbox. No branch points at it until the rubric is green.
    """

    def __init__(self, room: Room, spec: Spec, installed: list[str]) -> None:
        self.room, self.spec, self.ticket = room, spec, room.ticket
        self._transport, self._repository = room.transport, room.ticket.repository
        self._files = room.transport.files
        evidence = os.path.relpath(room.stage.dir.parent, room.settings.project)
        self.ticket.update(reserved=[*installed, evidence])
        self._protection = Protection(self._repository, room.settings, spec, self.ticket.record.reserved)
        rules = dict.fromkeys(self._files[name] for name in RULES if name in self._files)
        self._rules = "\n\n".join(self._repository.blob(blob).decode("utf-8-sig", "replace") for blob in rules)
        self._work: Work | None = None
        self._passed = False
        self.has_unsaved_work = False

    @property
    def tip(self) -> str:
        return self._transport.base

    async def take(self, goal: Goal, dollars: float) -> Detention | None:
        """Take a loop, whose verdict is in the room's stage. Returns the reason if there must be no further one."""
        room, ticket, stage, record = self.room, self.ticket, self.room.stage, self.ticket.record
        lessons = ticket.ledger.lessons_for(ticket.name, f"{goal.text}\n{record.failure}\n{self.spec.text}")
        rules = self._rules[: prompts.MAX_QUOTE]
        prompt = prompts.for_loop(goal.text, goal.test_cmd, self.spec, rules, record.notes, lessons, record.failure)
        self.has_unsaved_work = True
        reply = await room.ask(prompt, dollars)
        # An agent logs its exit status and its errors. The rubric's output goes to the same place later.
        complaints = [event["text"] for event in stage.events("log")] if reply.stop_reason != FINISHED else []
        if (notes := await room.get(prompts.NOTES, MAX_SPEC)) is not None:
            record.notes = notes[-_MAX_NOTES:].decode(errors="replace")
        try:
            if blocker := prompts.blocker_in(reply):
                raise Detention(Cause.BLOCKER, f"The agent is blocked: {blocker}")
            failure = await self._grade(goal)
        except Refused as refusal:
            failure = f"The work could not be committed. {refusal}"
        except Detention as detention:
            stage.details = detention.reason
            return detention
        if failure and reply.stop_reason != FINISHED:
            failure += f"\nThe agent's turn was cut short: {reply.stop_reason}."
            failure += "".join(f"\n{printable(text).strip()[-_MAX_COMPLAINT:]}" for text in complaints[-2:])
        stage.passed, stage.details = not failure, failure or f"Committed as {self.tip}."
        ticket.update(failure=failure)
        return None

    async def _grade(self, goal: Goal) -> str:
        """Keep the work if it passes, and otherwise say why it did not."""
        room = self.room
        spec = self.spec.ticked(goal.checkpoint) if goal.checkpoint else self.spec
        work = await self._collect(goal.subject, spec)
        self._refuse_protected(work, spec)
        if all(each.path == self.ticket.spec_path for each in work.changes) and self.ticket.record.fixed_at != self.tip:
            check = await room.check(goal.test_cmd)
            return await self._reopen(work, "The loop changed nothing." + ("" if check.ok else f"\n{check.summary}"))
        if room.needs_setup(self._files_after(work)):
            if not (check := await room.set_up_again()).ok:
                return await self._reopen(work, check.summary)
            work = await self._collect(goal.subject, spec)  # setup may have brought a lock file up to date
            self._refuse_protected(work, spec)
            room.mark_installed(self._files_after(work))
        if not (check := await room.check(goal.test_cmd)).ok:
            return await self._reopen(work, check.summary)
        await self._keep(work, spec)
        return ""

    async def _collect(self, subject: str, spec: Spec) -> Work:
        room, path = self.room, self.ticket.spec_path
        # Boxes are Chalk's. Any other edit is left for the host to find in the commit.
        if (written := await room.get(path, 2 * MAX_SPEC)) is not None and spec.says_the_same(written):
            await room.put(path, spec.content)
        bundle = room.stage.io / "out.bundle"
        self._work = await self._transport.collect(room.sandbox, self.ticket.message(subject), bundle)
        self.has_unsaved_work = False
        return self._work

    def _files_after(self, work: Work) -> dict[str, str]:
        files = self._files.copy()
        for change in work.changes:
            if change.new:
                files[change.path] = change.new
            else:
                files.pop(change.path, None)
        return files

    def _refuse_protected(self, work: Work, spec: Spec) -> None:
        path = self.ticket.spec_path
        broken = self._protection.broken_by(each for each in work.changes if each.path != path)
        blob = self._files_after(work).get(path)
        # Attributes may have had git change the line ends.
        if blob != blob_id(spec.content, like=work.commit) and not (
            blob and self._repository.blob(blob).splitlines() == spec.content.splitlines()
        ):
            broken.append(path)
        if broken:
            raise Detention(Cause.PROTECTED, f"The agent changed protected files: {', '.join(broken[:20])}.")

    async def _keep(self, work: Work, spec: Spec) -> None:
        self._passed = self.room.stage.passed = True
        tidying = asyncio.create_task(self._transport.reset(self.room.sandbox, work.commit))
        tidying.add_done_callback(lambda task: task.cancelled() or task.exception())  # it may never be awaited
        await asyncio.sleep(0)  # the sandbox tidies up while the host moves the branch
        try:
            self._repository.fast_forward(self.ticket.branch, self.tip, work.commit)
        except (BranchMoved, CheckoutInUse) as error:
            raise Detention(Cause.MOVED if isinstance(error, BranchMoved) else Cause.DIRTY, str(error)) from None
        self._files, self.spec, self._transport.base = self._files_after(work), spec, work.commit
        self._work, self._passed = None, False
        await tidying

    async def _reopen(self, work: Work, failure: str) -> str:
        await self._transport.uncommit(self.room.sandbox, work.commit)
        await self.room.put(self.ticket.spec_path, self.spec.content)
        return failure

    async def rescue(self) -> str:
        """A commit with all that has not reached the branch, which is `tip` if there is nothing."""
        path = self.ticket.spec_path
        if self.has_unsaved_work:
            with contextlib.suppress(ChalkError):  # the last loop's commit is then the best there is
                await self.room.sandbox.end_turn()
                await self._collect(UNPASSED, self.spec)
        if not (work := self._work) or self._passed:
            return work.commit if work else self.tip
        blob = self._files_after(work).get(path)
        written = self._repository.blob(blob) if blob else self.spec.content
        content = self.spec.content if self.spec.says_the_same(written) else written
        if content == self.spec.content and all(each.path == path for each in work.changes):
            return self.tip
        return self._repository.commit_file(self.tip, path, content, self.ticket.message(UNPASSED), tree_of=work.commit)

"""The student's files on their way to the ticket's branch: committed, looked at by the host, and kept or handed back.

The commit is made before the rubric runs, so it holds none of the rubric's leftovers, and the host has the work
whatever happens to the sandbox. No branch points at it until `keep`.
"""

import asyncio
import contextlib
import os

from chalk.sdk import ChalkError
from chalk_git.bundles import Work, blob_id
from chalk_git.repository import BranchMoved, CheckoutInUse
from chalk_git.shared import SUBMODULE_EDITS
from chalk_tickets.checks import listed
from chalk_tickets.detention import Cause, Detention
from chalk_tickets.protection import Protection
from chalk_tickets.spec import MAX_SPEC, Spec
from chalk_tickets.ticket import UNPASSED
from chalk_tickets.workspace import Workspace

_MAX_SUBMODULE_EDITS = 64 << 20


class ProtectedChange(Exception):
    """The work changes what the student may not. It is still in the tree, for the student to undo."""


class WorkingCopy:
    def __init__(self, workspace: Workspace, spec: Spec, installed: list[str]) -> None:
        """`installed` are the folders that setup made."""
        self.workspace = workspace
        self.spec = spec
        """As it is at `tip`, like `files`."""
        self.files = workspace.transport.files
        self.has_unsaved_work = False
        self._ticket = workspace.ticket
        self._transport = workspace.transport
        self._sandbox = workspace.sandbox
        self._repository = workspace.ticket.repository
        self._work: Work | None = None
        self._work_has_passed = False
        self._edited_submodules: list[str] = []
        reserved = [*installed, os.path.relpath(workspace.stage.dir.parent, self._repository.root)]
        self._ticket.update(reserved=reserved)
        self.protection = Protection(self._repository, self.tip, workspace.settings, spec, reserved)

    @property
    def tip(self) -> str:
        return self._transport.base

    async def collect(self, subject: str, spec: Spec) -> Work:
        """Commit the tree with the boxes of `spec`, and bring that commit to the host."""
        workspace = self.workspace
        path = self._ticket.spec_path
        # Boxes are Chalk's. Any other edit is left for the host to find in the commit.
        written = await workspace.get(path, 2 * MAX_SPEC)
        if written is not None and written != spec.content and spec.says_the_same(written):
            await workspace.put(path, spec.content)
        bundle = workspace.stage.io / "out.bundle"
        self._work = await self._transport.collect(self._sandbox, self._ticket.message(subject), bundle)
        self.has_unsaved_work = False
        self._edited_submodules = await self._transport.edited_submodules(self._sandbox)
        if self._edited_submodules:
            kept = workspace.stage.io / "submodules.diff"
            kept.write_bytes(await workspace.get(SUBMODULE_EDITS, _MAX_SUBMODULE_EDITS) or b"")
            self._ticket.say(f"No commit can hold the agent's changes inside a submodule. They are in {kept}.")
        return self._work

    async def collect_unless_protected(self, subject: str, spec: Spec) -> Work:
        work = await self.collect(subject, spec)
        path = self._ticket.spec_path
        broken = self.protection.broken_by(each for each in work.changes if each.path != path)
        broken += [f"{submodule} (a submodule)" for submodule in self._edited_submodules]
        if not self._has_spec(work, spec):
            broken.append(path)
        if broken:
            await self._transport.unstage(self._sandbox)
            await self.untick()
            raise ProtectedChange(f"The agent changed protected files: {listed(broken)}.")
        return work

    def _spec_blob(self, work: Work) -> str | None:
        path = self._ticket.spec_path
        return next((each.new for each in work.changes if each.path == path), self.files.get(path))

    def _has_spec(self, work: Work, spec: Spec) -> bool:
        blob = self._spec_blob(work)
        if not blob:
            return False
        if blob == blob_id(spec.content, like=blob):
            return True
        # Attributes may have had git change the line ends.
        return self._repository.blob(blob).splitlines() == spec.content.splitlines()

    def changes_only_the_spec(self, work: Work) -> bool:
        return all(each.path == self._ticket.spec_path for each in work.changes)

    def files_after(self, work: Work) -> dict[str, str]:
        files = self.files.copy()
        for change in work.changes:
            if change.new:
                files[change.path] = change.new
            else:
                files.pop(change.path, None)
        return files

    async def keep(self, work: Work, spec: Spec) -> None:
        """Move the branch to `work`, whose spec is `spec`. Raises `Detention` if the branch cannot move."""
        self._work_has_passed = True
        tidying = asyncio.create_task(self.workspace.reset(work.commit))
        tidying.add_done_callback(lambda task: task.cancelled() or task.exception())  # It may never be awaited.
        await asyncio.sleep(0)  # The sandbox tidies up while the host moves the branch.
        try:
            self._repository.fast_forward(self._ticket.branch, self.tip, work.commit)
        except BranchMoved as error:
            raise Detention(Cause.MOVED, str(error)) from None
        except CheckoutInUse as error:
            raise Detention(Cause.DIRTY, str(error)) from None
        self.files = self.files_after(work)
        self.spec = spec
        self._transport.base = work.commit
        self._work = None
        self._work_has_passed = False
        await tidying

    async def hand_back(self, work: Work) -> None:
        """Leave `work` in the tree as uncommitted changes, for the next loop."""
        await self._transport.uncommit(self._sandbox, work.commit)
        await self.untick()

    async def untick(self) -> None:
        await self.workspace.put(self._ticket.spec_path, self.spec.content)

    async def rescue(self) -> str:
        """A commit with all that has not reached the branch, which is `tip` if there is nothing."""
        if self.has_unsaved_work:
            with contextlib.suppress(ChalkError):  # The last loop's commit is then the best there is.
                await self._sandbox.end_turn()
                await self.collect(UNPASSED, self.spec)
        work = self._work
        if not work:
            return self.tip
        if self._work_has_passed:
            return work.commit
        content = self._spec_without_new_ticks(work)
        if content == self.spec.content and self.changes_only_the_spec(work):
            return self.tip
        message = self._ticket.message(UNPASSED)
        return self._repository.commit_file(self.tip, self._ticket.spec_path, content, message, tree_of=work.commit)

    def _spec_without_new_ticks(self, work: Work) -> bytes:
        """If the student edited its words, a person should see that."""
        blob = self._spec_blob(work)
        if blob:
            written = self._repository.blob(blob)
            if not self.spec.says_the_same(written):
                return written
        return self.spec.content

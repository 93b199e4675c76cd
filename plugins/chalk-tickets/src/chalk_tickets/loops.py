"""Taking loops until a goal is met, or until it is time for detention."""

import posixpath

from chalk_tickets.checks import brief
from chalk_tickets.detention import Cause, Detention
from chalk_tickets.installation import Installer
from chalk_tickets.loop import Goal, Loop
from chalk_tickets.protection import RULES
from chalk_tickets.stages import Stages
from chalk_tickets.working_copy import ProtectedChange, WorkingCopy

_UNDO = (
    "Undo those changes, as with `git checkout HEAD -- PATH`, and reach the goal another way. The rest of your work "
    "is still in the tree. This is your one try. If they are truly needed, say that you are blocked."
)


class Loops:
    """The loops of one run of a ticket, all in one workspace."""

    def __init__(self, stages: Stages, installer: Installer, copy: WorkingCopy) -> None:
        self.stages = stages
        self.copy = copy
        self.count = 0
        self._installer = installer
        self._ticket = copy.workspace.ticket
        self._settings = copy.workspace.settings
        self._rules = self._standing_rules()
        self._latest: Loop | None = None

    def _standing_rules(self) -> str:
        files = self.copy.files
        paths = [posixpath.join(folder, name) for folder in ("", self._ticket.project) for name in RULES]
        blobs = dict.fromkeys(files[path] for path in paths if path in files)
        return "\n\n".join(self._ticket.repository.blob(blob).decode("utf-8-sig", "replace") for blob in blobs)

    def describe_last_words(self) -> str:
        """For the end of a detention's reason."""
        if not (self._latest and self._latest.account):
            return ""
        return "\nThe agent said:" + "".join(f"\n  > {line}" for line in self._latest.account.splitlines())

    async def reach(self, goal: Goal) -> None:
        """Take loops until one passes. The first that changes a protected file does not count as a failure."""
        ticket = self._ticket
        failures = 0
        was_warned = False
        while failures < self._settings.max_failures:
            self.stages.check_budget()
            if self.count == self._settings.max_loops:
                raise Detention(Cause.LIMIT, f"It has taken {self.count} loops, which is `max_loops`.")
            try:
                failure = await self._take_one(goal)
            except ProtectedChange as change:
                if was_warned or self.count == self._settings.max_loops:
                    raise Detention(Cause.PROTECTED, str(change)) from None
                was_warned = True
                ticket.update(failure=f"{change} {_UNDO}")
                ticket.say(f"{change} It gets one try to undo that.")
                continue
            ticket.update(failure=failure)
            if not failure:
                ticket.say(f"Passed, {self.copy.spec.progress}, as {self.copy.tip[:12]}.")
                return
            ticket.say(f"Failed. {brief(failure)}")
            failures += 1
        self.stages.check_budget()
        reason = f'{failures} loops in a row failed at "{goal.subject}". {brief(ticket.record.failure)}'
        raise Detention(Cause.FAILURES, reason)

    async def _take_one(self, goal: Goal) -> str:
        self.count += 1
        self._ticket.say(f"Loop {self.count}: {goal.subject}")
        self._latest = Loop(self.copy, self._installer, goal)
        async with self.stages.begin(self._ticket, "loop") as stage:
            self.copy.workspace.stage = stage
            try:
                failure = await self._latest.take(self._rules)
            except (Detention, ProtectedChange) as error:  # These are verdicts, so the stage ends well.
                verdict = error
                stage.details = str(error)
            else:
                stage.passed = not failure
                stage.details = failure or f"The branch is at {self.copy.tip}."
                return failure
        raise verdict

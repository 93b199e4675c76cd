"""Getting a sandbox ready: its dependencies, and the proof that it can run the rubric."""

import contextlib
from collections.abc import AsyncIterator

from chalk.sdk import Agent, Fault, Runner, ticket_spec
from chalk_git.contents import read_tree
from chalk_tickets import diagnosis
from chalk_tickets.checks import Check
from chalk_tickets.dependencies import Cache
from chalk_tickets.spec import Spec
from chalk_tickets.stages import TicketStage
from chalk_tickets.ticket import History, Ticket
from chalk_tickets.workspace import Workspace


class SomethingMissing(Fault):
    """The rubric needs a program or a package that the sandbox lacks."""


class Preparation:
    def __init__(self, runner: Runner, ticket: Ticket, history: History) -> None:
        self._runner = runner
        self._settings = runner.settings
        self._ticket = ticket
        self._history = history
        self._cache: Cache | None = None

    @property
    def installed(self) -> list[str]:
        """The folders that setup made in the working copy."""
        return self._cache.folders if self._cache else []

    @contextlib.asynccontextmanager
    async def open(self, tip: str, stage: TicketStage, agent: Agent | None) -> AsyncIterator[Workspace]:
        """A fresh sandbox at `tip`, with the dependencies of the last commit that a person made."""
        by_person = self._history.by_person
        cache = await self._find_cache()
        if cache and not cache.exists() and by_person != tip:
            async with Workspace.open(stage, self._ticket, by_person, None, cache) as workspace:
                await workspace.fill(cache)
        is_cached = cache and cache.exists()
        async with Workspace.open(stage, self._ticket, tip, agent, cache) as workspace:
            if cache and is_cached:
                await workspace.restore(cache)
            elif cache:
                await workspace.fill(cache)
            yield workspace

    async def _find_cache(self) -> Cache | None:
        if self._settings.setup_cmd and not self._cache:
            ticket = self._ticket
            by_person = self._history.by_person
            backend = await self._runner.choose_backend(ticket_spec(ticket.name, self._settings))
            # Setup may run code that a student wrote earlier, and that must reach no other commit's sandbox.
            scope = str(ticket.repository.common) if self._history.is_pristine else by_person
            files = read_tree(ticket.repository.git, by_person).files
            self._cache = Cache(self._settings, backend, files, scope, ticket.project)
        return self._cache

    async def grade(self, workspace: Workspace) -> Check:
        files = workspace.transport.files
        if workspace.needs_setup(files):
            check = await workspace.set_up_again(files)
            if not check.ok:
                return check
            workspace.mark_installed(files)
            await workspace.transport.reset(workspace.sandbox)
        return await workspace.check(self._settings.test_cmd)

    async def try_rubric(self, workspace: Workspace, spec: Spec) -> Check:
        """Stop, before any spend, if the environment cannot run the rubric. Red tests are no reason to."""
        transport = workspace.transport
        for warning in transport.contents.warnings():
            self._ticket.say(f"warning: {warning}")
        check = await self.grade(workspace)
        if check.timed_out:
            raise Fault(f"Nothing was spent, as the rubric is too slow. Raise `test_timeout_s`.\n{check.summary}")
        if not check.ok:
            self._refuse_if_something_is_missing(check, spec, workspace)
        await workspace.ignore_leftovers(transport.files)
        await transport.reset(workspace.sandbox)
        workspace.stage.passed = True
        workspace.stage.details = check.summary
        colour = "green" if check.ok else "red"
        self._ticket.say(f"The sandbox is ready on {workspace.desk.run.backend}. The rubric is {colour}.")
        return check

    def _refuse_if_something_is_missing(self, check: Check, spec: Spec, workspace: Workspace) -> None:
        transport = workspace.transport
        # On the student's work, a missing package may be the student's to declare.
        packages = transport.base == self._history.by_person
        lacks = diagnosis.missing(check.status, check.output, spec, transport.files, packages=packages)
        if not lacks:
            return
        if self._cache:
            self._cache.forget()  # the image may have changed under it
        first, *lines = check.summary.split("\n")
        telling = "\n".join([first, *([line for line in lines if lacks in line] or lines)[-5:]])
        raise SomethingMissing(
            f"The sandbox cannot run the rubric, as it lacks {lacks}. Nothing was spent. Install that in "
            f"`setup_cmd` or the image; or, if this ticket is to add it, name it in the spec.\n{telling}"
        )

"""Giving a workspace its dependencies: from the cache, or by running setup."""

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Mapping

from chalk.sdk import Agent, Fault, Runner, ticket_spec
from chalk_git.contents import read_tree
from chalk_tickets.checks import Check, listed
from chalk_tickets.dependencies import Cache, inputs_of, setup_as_run
from chalk_tickets.running import run_check
from chalk_tickets.stages import TicketStage
from chalk_tickets.ticket import History, Ticket
from chalk_tickets.workspace import Workspace


class SetupFailed(Fault):
    """Setup failed on a person's commit."""


class Installer:
    """For all the workspaces of one run of a ticket."""

    def __init__(self, runner: Runner, ticket: Ticket, history: History) -> None:
        self.history = history
        self._runner = runner
        self._settings = runner.settings
        self._ticket = ticket
        self._cache: Cache | None = None

    @property
    def folders(self) -> list[str]:
        """The folders that setup made in the working copy."""
        if not self._cache:
            return []
        return self._cache.folders

    def forget_cache(self) -> None:
        if self._cache:
            self._cache.forget()

    @contextlib.asynccontextmanager
    async def open(self, tip: str, stage: TicketStage, agent: Agent | None) -> AsyncIterator[Workspace]:
        """A fresh sandbox at `tip`, with the dependencies of the last commit that a person made."""
        by_person = self.history.by_person
        cache = await self._find_cache()
        if cache and not cache.exists() and by_person != tip:
            async with Workspace.open(stage, self._ticket, by_person, None) as workspace:
                await self._fill(workspace, cache)
        is_cached = cache and cache.exists()
        async with Workspace.open(stage, self._ticket, tip, agent) as workspace:
            if cache:
                if is_cached:
                    await self._restore(workspace, cache)
                else:
                    await self._fill(workspace, cache)
                workspace.installed = cache.inputs
                await workspace.reset()
            yield workspace

    async def _find_cache(self) -> Cache | None:
        if self._settings.setup_cmd and not self._cache:
            ticket = self._ticket
            by_person = self.history.by_person
            backend = await self._runner.choose_backend(ticket_spec(ticket.name, self._settings))
            if self.history.is_pristine:
                scope = str(ticket.repository.common)
            else:  # Setup may run code that a student wrote earlier, and that must reach no other commit's sandbox.
                scope = by_person
            inputs = self._inputs(read_tree(ticket.repository.git, by_person).files)
            self._cache = Cache(self._settings, backend, inputs, scope, ticket.project)
        return self._cache

    async def _fill(self, workspace: Workspace, cache: Cache) -> None:
        """Run setup with the public network open, and keep the result. This is for a person's commit alone."""
        transport = workspace.transport
        self._ticket.say("Running setup.")
        async with workspace.gateway.public_access() as env:
            check = await self._run_setup(workspace, transport.files, env)
        used = workspace.services and workspace.services.possibly_used()
        if used:
            raise SetupFailed(
                f"Setup used the service {used[0]}. Later sandboxes get setup's files from a cache, and a service "
                "that holds nothing. Move that part, such as a migration, from `setup_cmd` to `test_cmd`."
            )
        if not check.ok:
            raise SetupFailed(f"Setup failed, so nothing was spent. {_advice(workspace)}\n{check.summary}")
        folders = await workspace.leftovers.claim_folders(transport.files)
        submodules = [each.path for each in transport.contents.submodules if each.checkout]
        await cache.save(workspace.sandbox, folders, submodules)

    async def _restore(self, workspace: Workspace, cache: Cache) -> None:
        await cache.restore(workspace.sandbox)
        await workspace.leftovers.load()

    def is_stale(self, workspace: Workspace, files: Mapping[str, str]) -> bool:
        """Whether setup must run again for a commit with these files."""
        return bool(self._settings.setup_cmd) and self._inputs(files) != workspace.installed

    def mark_installed(self, workspace: Workspace, files: Mapping[str, str]) -> None:
        workspace.installed = self._inputs(files)

    async def set_up_again(self, workspace: Workspace, files: Mapping[str, str]) -> Check:
        """Setup on the student's work, which reaches only the hosts in `allow` and writes no cache."""
        self._ticket.say("What setup depends on has changed, so it runs again.")
        workspace.installed = None
        check = await self._run_setup(workspace, files, {})
        if check.ok:
            return check
        hint = "On the agent's work, setup reaches only the hosts in the `allow` setting."
        return dataclasses.replace(check, summary=f"{check.summary}\n{hint}")

    async def catch_up(self, workspace: Workspace) -> Check | None:
        """Bring a fresh workspace's dependencies up to its commit. Returns setup's run if that failed."""
        files = workspace.transport.files
        if not self.is_stale(workspace, files):
            return None
        check = await self.set_up_again(workspace, files)
        if not check.ok:
            return check
        self.mark_installed(workspace, files)
        await workspace.reset()
        return None

    async def _run_setup(self, workspace: Workspace, files: Mapping[str, str], env: Mapping[str, str]) -> Check:
        check = await run_check(workspace, self._settings.setup_cmd, "setup", env)
        await workspace.ignore_leftovers(files)
        return check

    def _inputs(self, files: Mapping[str, str]) -> dict[str, str]:
        return inputs_of(self._setup_as_run, files, self._ticket.project)

    @functools.cached_property
    def _setup_as_run(self) -> str:
        ticket = self._ticket
        return setup_as_run(self._settings.setup_cmd, ticket.repository.git, self.history.by_person, ticket.project)


def _advice(workspace: Workspace) -> str:
    if not workspace.refused:
        return "Correct `setup_cmd`, or the image."
    return (
        f"It was refused {listed(workspace.refused)}. Setup reaches an address that is not public only if `allow` "
        "names that address: add it there, and run `chalk trust`."
    )

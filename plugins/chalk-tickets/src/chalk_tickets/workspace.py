"""A ticket's sandbox, with a clone in it and a student to ask."""

import asyncio
import contextlib
import dataclasses
import posixpath
import time
from collections.abc import AsyncIterator, Collection, Iterator
from typing import TYPE_CHECKING, Self

import chalk_gateway
from chalk import Limits, Repo
from chalk.sdk import Agent, Desk, Fault, Prompt, Reply, SandboxLost, builtin_tools, snapshots, ticket_spec
from chalk_git.shared import Shared
from chalk_tickets.checks import listed
from chalk_tickets.leftovers import Leftovers
from chalk_tickets.stages import TicketStage
from chalk_tickets.ticket import Ticket
from chalk_tickets.toolchains import Toolchain, find_toolchains

if TYPE_CHECKING:
    from chalk.services import RunningServices

_USERS_PROGRAMS = "/home/chalk/.local/bin"
_MIN_PAUSE_S = 1
_UNKNOWN_PAUSE_S = 900


class Workspace:
    def __init__(self, ticket: Ticket, desk: Desk, transport: Shared, stage: TicketStage) -> None:
        self.ticket = ticket
        self.desk = desk
        self.transport = transport
        self.sandbox = desk.sandbox
        self.settings = desk.settings
        self.folder = posixpath.join(self.sandbox.spec.workdir, ticket.project)
        """Where setup and the rubric run."""
        self.stage = stage
        """Where output is kept. One workspace may serve several stages in turn."""
        self.leftovers = Leftovers(self.sandbox)
        self.gateway = desk.service(chalk_gateway.Gateway)
        self.services: RunningServices | None = None
        self.refused: list[str] = []
        """The hosts that something in here asked for, and was refused."""
        self.installed: dict[str, str] | None = None
        """The files that setup depends on, as they were when it last worked."""

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, stage: TicketStage, ticket: Ticket, commit: str, agent: Agent | None) -> AsyncIterator[Self]:
        """A fresh sandbox with a clone of `commit`, and nothing installed yet."""
        runner = stage.run.runner
        settings = runner.settings
        repository = ticket.repository
        tools = builtin_tools() if agent and agent.uses_tools else {}
        spec = dataclasses.replace(ticket_spec(ticket.name, settings), root_venv=bool(tools))
        repo = Repo(str(repository.root), commit)
        transport = Shared(repo, ticket.branch, repository=repository, base_branch=ticket.record.base_branch)
        # A backend's start is mostly waiting, in which the host can do the rest.
        chosen, *_ = await asyncio.gather(
            runner.choose_backend(spec),
            runner.services(),
            asyncio.to_thread(lambda: (transport.contents, repository.author)),
        )
        backend = runner.backend(chosen)
        source = await transport.prepare(mount=backend.host_mounts)
        toolchains = find_toolchains(settings.ticket_tools, backend.platform)
        mounts = [*spec.mounts, *source, *(mount for each in toolchains for mount in each.mounts)]
        hidden = (*spec.hidden, repository.root, repository.common)
        spec = dataclasses.replace(spec, mounts=tuple(mounts), hidden=hidden)
        if settings.services:
            from chalk.services import RunningServices, ServicePlan
            from chalk_tickets.services import declared_services

            services = declared_services(settings, repository.git)
            spec = ServicePlan(services, spec, settings).students_sandbox
        async with stage.run.open_desk(spec, agent, tools=tools) as desk, contextlib.AsyncExitStack() as stack:
            workspace = cls(ticket, desk, transport, stage)
            if settings.services:
                workspace.services = await stack.enter_async_context(RunningServices(desk, services))
                await workspace.services.start(settings.test_timeout_s)
            if settings.setup_cmd:  # Its cache is a snapshot, whose base is quickest to mark before the clone.
                await snapshots.mark_base(desk.sandbox)
            await workspace._prepare(toolchains, for_edits=bool(agent))
            yield workspace

    async def _prepare(self, toolchains: list[Toolchain], *, for_edits: bool) -> None:
        # Without CI, many test runners wait for files to change, and many installers ask questions.
        env = {"CI": "true"}
        for toolchain in toolchains:
            env |= toolchain.env
        env |= self.settings.ticket_env
        await asyncio.gather(self.sandbox.set_env(env), self.transport.deliver(self.sandbox, for_edits=for_edits))
        if toolchains or self.settings.setup_cmd:
            # An image that the user chose has the versions that the user wants.
            last = [each.bin for each in toolchains if each.is_fallback or self.settings.image]
            first = [each.bin for each in toolchains if each.bin not in last]
            own = env.get("PATH", self.transport.search_path)
            await self.sandbox.set_env({"PATH": ":".join([_USERS_PROGRAMS, *first, own, *last])})

    async def reset(self, commit: str | None = None) -> None:
        """Put the tree back to `commit`, or to the branch's tip. Ignored files stay."""
        await self.transport.reset(self.sandbox, commit)

    async def ignore_leftovers(self, tracked: Collection[str]) -> None:
        """Keep what is now untracked out of every commit, even where the repository does not ignore it."""
        await self.leftovers.ignore_new(tracked)
        await self.transport.ignore_in_submodules(self.sandbox)

    async def end_processes(self) -> None:
        await self.sandbox.end_turn()
        self.report_refusals()
        if self.services:
            for failure in await self.services.restart_failed(self.settings.test_timeout_s):
                self.ticket.say(f"{failure}\nIt has been started again.")

    def report_refusals(self) -> None:
        for place in self.gateway.refused[len(self.refused) :]:
            self.refused.append(place)
            self.ticket.say(f"The sandbox was refused {place}. If it should reach that, add it to `allow`.")

    def describe_refusals(self) -> str:
        """For the end of a detention's reason."""
        self.report_refusals()
        if not self.refused:
            return ""
        return f"\nThe sandbox was refused {listed(self.refused)}. See `allow`."

    async def ask(self, prompt: Prompt, prefix: str = "") -> Reply:
        """One turn, after which the student's processes are dead. A subscription's usage limit is waited out.

        `prefix` starts the names of the files that are kept, for a second turn in one stage.
        """
        self.stage.keep(f"{prefix}system-prompt.md", prompt.system or "")
        self.stage.keep(f"{prefix}prompt.md", prompt.text)
        await self.put("/chalk/system-prompt.md", (prompt.system or "").encode())
        while True:
            try:
                reply = await self.desk.take_turn(prompt, Limits(seconds=self.settings.loop_timeout_s))
                break
            except chalk_gateway.UsageLimit as limit:
                await self.end_processes()
                await self._pause_until(limit.resets_at)
        await self.end_processes()
        self.stage.stop_reason = reply.stop_reason
        self.stage.keep(f"{prefix}answer.txt", reply.text)
        return reply

    async def _pause_until(self, resets_at: float | None) -> None:
        pause: float = _UNKNOWN_PAUSE_S
        if resets_at:
            pause = max(resets_at - time.time(), _MIN_PAUSE_S)
        until = time.strftime("%a %H:%M:%S", time.localtime(time.time() + pause))
        self.ticket.say(f"The subscription's usage limit is reached. Pausing until {until}.")
        await asyncio.sleep(pause)

    async def get(self, path: str, max_bytes: int) -> bytes | None:
        """A file, or None if the student left something else there."""
        with _unless_sabotaged():
            return await self.sandbox.read(path, max_bytes=max_bytes)
        return None

    async def put(self, path: str, content: bytes) -> None:
        """Write a file, unless the student has made that impossible."""
        with _unless_sabotaged():
            await self.sandbox.write(path, content)


@contextlib.contextmanager
def _unless_sabotaged() -> Iterator[None]:
    try:
        yield
    except SandboxLost:
        raise
    except Fault:
        return

"""A ticket's sandbox: the clone, its dependencies, the rubric and the student's turns."""

import asyncio
import contextlib
import dataclasses
import posixpath
import time
from collections.abc import AsyncIterator, Iterator
from typing import Self

import chalk_gateway
from chalk import Limits, Repo
from chalk.sdk import Agent, Desk, Excerpt, Fault, Prompt, Reply, SandboxLost, builtin_tools, printable, ticket_spec
from chalk_git.shared import Shared
from chalk_tickets.checks import Check, listed
from chalk_tickets.dependencies import Cache, inputs_of
from chalk_tickets.leftovers import Leftovers
from chalk_tickets.live import LiveOutput
from chalk_tickets.stages import TicketStage
from chalk_tickets.ticket import Ticket
from chalk_tickets.toolchains import Toolchain, find_toolchains

_USERS_PROGRAMS = "/home/chalk/.local/bin"
_MAX_KEPT = 1 << 20
_MAX_QUOTED = 12_000
_MIN_PAUSE_S = 1
_UNKNOWN_PAUSE_S = 900
_TICK_S = 1
_TIMED_OUT = 124  # as from `timeout`


class Workspace:
    def __init__(self, ticket: Ticket, desk: Desk, transport: Shared, stage: TicketStage) -> None:
        self.ticket = ticket
        self.desk = desk
        self.transport = transport
        self.sandbox = desk.sandbox
        self.settings = desk.settings
        self.stage = stage
        """Where output is kept. One workspace may serve several stages in turn."""
        self.leftovers = Leftovers(self.sandbox)
        self.refused: list[str] = []
        """The hosts that something in here asked for, and was refused."""
        self._installed: dict[str, str] | None = None
        self._has_network = bool(self.settings.allow)
        self._looked_at: object = None

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, stage: TicketStage, ticket: Ticket, commit: str, agent: Agent | None, cache: Cache | None
    ) -> AsyncIterator[Self]:
        """A fresh sandbox with a clone of `commit`, and nothing installed yet."""
        runner = stage.run.runner
        settings = runner.settings
        repository = ticket.repository
        tools = builtin_tools() if agent and agent.uses_tools else {}
        spec = dataclasses.replace(ticket_spec(ticket.name, settings), root_venv=bool(tools))
        backend = runner.backend(await runner.choose_backend(spec))
        transport = Shared(
            Repo(str(repository.root), commit),
            ticket.branch,
            repository=repository,
            lend=backend.host_mounts,
            base_branch=ticket.record.base_branch,
        )
        toolchains = find_toolchains(settings.ticket_tools, backend.platform)
        mounts = [*spec.mounts, *await transport.prepare(), *(mount for each in toolchains for mount in each.mounts)]
        if cache:
            mounts.append(cache.mount)
        spec = dataclasses.replace(
            spec, mounts=tuple(mounts), hidden=(*spec.hidden, repository.root, repository.common)
        )
        async with stage.run.open_desk(spec, agent, tools=tools) as desk:
            workspace = cls(ticket, desk, transport, stage)
            await workspace._prepare(toolchains, programs=["tar"] if cache else [], for_edits=bool(agent))
            yield workspace

    async def _prepare(self, toolchains: list[Toolchain], programs: list[str], *, for_edits: bool) -> None:
        # Without CI, many test runners wait for files to change, and many installers ask questions.
        env = {"CI": "true"}
        for toolchain in toolchains:
            env |= toolchain.env
        env |= self.settings.ticket_env
        await asyncio.gather(
            self.sandbox.set_env(env), self.transport.deliver(self.sandbox, programs, for_edits=for_edits)
        )
        if toolchains or self.settings.setup_cmd:
            # An image that the user chose has the versions that the user wants.
            last = [each.bin for each in toolchains if each.is_fallback or self.settings.image]
            first = [each.bin for each in toolchains if each.bin not in last]
            own = env.get("PATH", self.transport.search_path)
            await self.sandbox.set_env({"PATH": ":".join([_USERS_PROGRAMS, *first, own, *last])})

    # Setup.

    async def fill(self, cache: Cache) -> None:
        """Run setup with the public network open, and keep the result. This is for a person's commit alone."""
        self.ticket.say("Running setup.")
        self._has_network = True
        async with self.desk.service(chalk_gateway.Gateway).public_access() as env:
            check = await self._set_up(self.transport.files, env)
        if not check.ok:
            raise SetupFailed(f"Setup failed, so nothing was spent. {self._advice()}\n{check.summary}")
        folders = await self.leftovers.claim_folders(self.transport.files)
        submodules = [each.path for each in self.transport.contents.submodules if each.checkout]
        await cache.save(self.sandbox, folders, submodules)
        self._installed = cache.inputs
        await self.transport.reset(self.sandbox)

    async def restore(self, cache: Cache) -> None:
        await cache.restore(self.sandbox, self.settings.test_timeout_s)
        await self.leftovers.load()
        self._installed = cache.inputs
        await self.transport.reset(self.sandbox)

    def needs_setup(self, files: dict[str, str]) -> bool:
        return bool(self.settings.setup_cmd) and self._inputs(files) != self._installed

    def mark_installed(self, files: dict[str, str]) -> None:
        self._installed = self._inputs(files)

    def _inputs(self, files: dict[str, str]) -> dict[str, str]:
        return inputs_of(self.settings.setup_cmd, files, self.ticket.project)

    async def set_up_again(self, files: dict[str, str]) -> Check:
        """Setup on the student's work, which reaches only the hosts in `allow` and writes no cache."""
        self.ticket.say("What setup depends on has changed, so it runs again.")
        self._installed = None
        check = await self._set_up(files, {})
        hint = "\nOn the agent's work, setup reaches only the hosts in the `allow` setting."
        return check if check.ok else dataclasses.replace(check, summary=check.summary + hint)

    def _advice(self) -> str:
        if not self.refused:
            return "Correct `setup_cmd`, or the image."
        return (
            f"It was refused {listed(self.refused)}. Setup reaches an address that is not public only if `allow` "
            "names that address: add it there, and run `chalk trust`."
        )

    async def _set_up(self, files: dict[str, str], env: dict[str, str]) -> Check:
        check = await self.check(self.settings.setup_cmd, "setup", env)
        await self.ignore_leftovers(files)
        return check

    async def ignore_leftovers(self, files: dict[str, str]) -> None:
        """Keep what is now untracked out of every commit, even where the repository does not ignore it."""
        await self.leftovers.ignore_new(files)
        await self.transport.ignore_in_submodules(self.sandbox)

    # The user's commands.

    async def check(self, command: str, name: str = "rubric", env: dict[str, str] | None = None) -> Check:
        """Run one of the user's commands, and end whatever it leaves running."""
        limit = self.settings.test_timeout_s
        status, printed = await self._run_aloud(command, env or {}, limit)
        await self.sandbox.end_turn()
        self._report_refusals()
        output = printable(printed).rstrip()
        half = _MAX_QUOTED // 2
        quoted = output if len(output) <= _MAX_QUOTED else f"{output[:half]}\n[...]\n{output[-half:]}"
        ending = f"did not finish in {limit:g} s" if status is None else f"ended with status {status}"
        summary = f"`{command}` {ending}.\n{quoted}".rstrip()
        self.stage.keep(f"{name}.log", printed)
        self.desk.log.emit("log", text=summary)
        return Check(_TIMED_OUT if status is None else status, status is None, output, summary)

    async def check_allowing_for_flakes(self, command: str, commit: str) -> Check:
        """Run a test command on `commit`, and once more if it fails."""
        first = await self.check(command)
        if first.ok or first.timed_out:
            return first
        self.ticket.say("The tests failed. They run once more, in case they are flaky.")
        await self.transport.reset(self.sandbox, commit)
        second = await self.check(command, "rubric-again")
        if not second.ok:
            return first
        self.ticket.note_flaky(first.failures or [command])
        return second

    async def _run_aloud(self, command: str, env: dict[str, str], limit_s: float) -> tuple[int | None, str]:
        """Its status, or None if it ran out of time, and its output."""
        live = LiveOutput(self.ticket.show)
        kept = Excerpt(_MAX_KEPT)

        async def tick() -> None:
            while True:
                await asyncio.sleep(_TICK_S)
                live.tick()
                self._report_refusals()

        folder = posixpath.join(self.sandbox.spec.workdir, self.ticket.project)
        ticking = asyncio.create_task(tick())
        try:
            async with self.sandbox.spawn(command, env=env, cwd=folder, merge=True) as process:
                with contextlib.suppress(TimeoutError):
                    async with self.sandbox.clock.timeout(limit_s):
                        async for _, chunk in process.output():
                            kept.add(chunk)
                            live.add(chunk)
        finally:
            ticking.cancel()
            live.flush()
        return process.returncode, kept.text()

    def _report_refusals(self) -> None:
        """An installer may try a refused host again and again, in silence."""
        transcript = (self.desk.log.dir, self.desk.log.size)
        if not self._has_network or transcript == self._looked_at:
            return
        self._looked_at = transcript
        for event in self.stage.events("network"):
            place = f"{event['host']}:{event['port']}"
            if not event["allowed"] and place not in self.refused:
                self.refused.append(place)
                self.ticket.say(f"The sandbox was refused {place}. If it should reach that, add it to `allow`.")

    # The student.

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
                await self.sandbox.end_turn()
                pause = max(limit.resets_at - time.time(), _MIN_PAUSE_S) if limit.resets_at else _UNKNOWN_PAUSE_S
                until = time.strftime("%a %H:%M:%S", time.localtime(time.time() + pause))
                self.ticket.say(f"The subscription's usage limit is reached. Pausing until {until}.")
                await asyncio.sleep(pause)
        await self.sandbox.end_turn()
        self._report_refusals()
        self.stage.stop_reason = reply.stop_reason
        self.stage.keep(f"{prefix}answer.txt", reply.text)
        return reply

    async def get(self, path: str, max_bytes: int) -> bytes | None:
        """A file, or None if the student left something else there."""
        with _unless_sabotaged():
            return await self.sandbox.read(path, max_bytes=max_bytes)
        return None

    async def put(self, path: str, content: bytes) -> None:
        """Write a file, unless the student has made that impossible."""
        with _unless_sabotaged():
            await self.sandbox.write(path, content)


class SetupFailed(Fault):
    """Setup failed on a person's commit."""


@contextlib.contextmanager
def _unless_sabotaged() -> Iterator[None]:
    try:
        yield
    except SandboxLost:
        raise
    except Fault:
        return

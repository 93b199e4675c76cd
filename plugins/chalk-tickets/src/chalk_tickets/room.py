"""A ticket's sandbox: the clone, its dependencies, the rubric and the student's turns."""

import asyncio
import contextlib
import dataclasses
import re
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Self

import chalk_gateway
from chalk import Limits, Repo
from chalk.sdk import Agent, Desk, Fault, Prompt, Reply, Runner, SandboxLost, builtin_tools, printable, ticket_spec
from chalk_git.shared import Shared
from chalk_tickets.dependencies import Cache, inputs_of
from chalk_tickets.evidence import Stage
from chalk_tickets.ticket import Ticket

_IGNORED = "/chalk/ignored"  # the clone's `core.excludesFile`
_MAX_QUOTED = 12_000
_MIN_PAUSE_S, _UNKNOWN_PAUSE_S = 1, 900


@dataclass(frozen=True)
class Check:
    """One run of setup or of a test command."""

    status: int
    timed_out: bool
    output: str
    summary: str
    """What ran, how it ended, and both ends of its output."""

    @property
    def ok(self) -> bool:
        return self.status == 0


class Room:
    def __init__(self, ticket: Ticket, desk: Desk, transport: Shared, stage: Stage) -> None:
        self.ticket, self.desk, self.transport = ticket, desk, transport
        self.sandbox, self.settings = desk.sandbox, desk.settings
        self._installed: dict[str, str] | None = None
        self._ignored = ["__pycache__/"]
        self.begin(stage)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, runner: Runner, ticket: Ticket, commit: str, stage: Stage, agent: Agent | None, cache: Cache | None
    ) -> AsyncIterator[Self]:
        """A fresh sandbox with a clone of `commit`, and nothing installed yet."""
        repository, tools = ticket.repository, builtin_tools() if agent and agent.uses_tools else {}
        spec = dataclasses.replace(ticket_spec(ticket.name, runner.settings), root_venv=bool(tools))
        lend = runner.backend(await runner.choose_backend(spec)).host_mounts
        transport = Shared(Repo(str(repository.root), commit), ticket.branch, repository=repository, lend=lend)
        mounts = (*spec.mounts, *await transport.prepare(), *([cache.mount] if cache else []))
        spec = dataclasses.replace(spec, mounts=mounts, hidden=(*spec.hidden, repository.common))
        async with stage.run.open_desk(spec, agent, tools=tools) as desk:
            if env := runner.settings.ticket_env:
                await desk.sandbox.set_env(env)
            await transport.deliver(desk.sandbox, ["tar"] if cache else [], for_edits=bool(agent))
            yield cls(ticket, desk, transport, stage)

    def begin(self, stage: Stage) -> None:
        """Send what follows to `stage`."""
        self.stage = stage

    async def fill(self, cache: Cache) -> None:
        """Run setup with the public network open, and keep the result. This is for a person's commit alone."""
        self.ticket.say("Running setup.")
        async with self.desk.service(chalk_gateway.Gateway).public_access() as env:
            check = await self._set_up(env)
        if not check.ok:
            raise Fault(f"Setup failed, so nothing was spent. {self._advice()}\n{check.summary}")
        folders = [path for path in await self._untracked() if path.endswith("/")]
        await self._ignore(folders)  # even if the student rewrites .gitignore, as scaffolders do
        await cache.save(self.sandbox, folders)
        self._installed = cache.inputs
        await self.transport.reset(self.sandbox)

    async def restore(self, cache: Cache) -> None:
        await cache.restore(self.sandbox, self.settings.test_timeout_s)
        self._ignored = (await self.sandbox.read(_IGNORED)).decode(errors="replace").splitlines()
        self._installed = cache.inputs
        await self.transport.reset(self.sandbox)

    def needs_setup(self, files: dict[str, str]) -> bool:
        return bool(self.settings.setup_cmd) and inputs_of(self.settings.setup_cmd, files) != self._installed

    def mark_installed(self, files: dict[str, str]) -> None:
        self._installed = inputs_of(self.settings.setup_cmd, files)

    async def set_up_again(self) -> Check:
        """Setup on the student's work, which reaches only the hosts in `allow` and writes no cache."""
        self.ticket.say("What setup depends on has changed, so it runs again.")
        self._installed = None
        check = await self._set_up({})
        hint = "\nOn the agent's work, setup reaches only the hosts in the `allow` setting."
        return check if check.ok else dataclasses.replace(check, summary=check.summary + hint)

    def _advice(self) -> str:
        refused = [f"{each['host']}:{each['port']}" for each in self.stage.events("network") if not each["allowed"]]
        if not refused:
            return "Correct `setup_cmd`, or the image."
        return (
            f"It was refused {', '.join(refused[:5])}. Setup reaches an address that is not public only if `allow` "
            "names that address: add it there, and run `chalk trust`."
        )

    async def _set_up(self, env: dict[str, str]) -> Check:
        check = await self.check(self.settings.setup_cmd, "setup", env)
        await self.ignore_leftovers()
        return check

    async def ignore_leftovers(self) -> None:
        """Keep what is now untracked out of every commit, even where the repository does not ignore it."""
        await self._ignore(await self._untracked("--exclude-standard"))

    async def _ignore(self, paths: list[str]) -> None:
        self._ignored += ["/" + re.sub(r"([\\*?[ ])", r"\\\1", path).replace("\n", "?") for path in paths]
        await self.sandbox.write(_IGNORED, "\n".join(self._ignored).encode())

    async def _untracked(self, *options: str) -> list[str]:
        listing = ("git", "ls-files", "-z", "--others", "--directory", "--no-empty-directory", *options)
        return (await self.sandbox.run(listing, timeout_s=self.settings.test_timeout_s)).stdout.split("\0")[:-1]

    async def check(self, command: str, name: str = "rubric", env: dict[str, str] | None = None) -> Check:
        """Run one of the user's commands, and end whatever it leaves running."""
        limit = self.settings.test_timeout_s
        ran = await self.sandbox.run(command, env=env, merge=True, timeout_s=limit)
        await self.sandbox.end_turn()
        output, half = printable(ran.stdout).rstrip(), _MAX_QUOTED // 2
        quoted = output if len(output) <= _MAX_QUOTED else f"{output[:half]}\n[...]\n{output[-half:]}"
        ending = f"did not finish in {limit:g} s" if ran.timed_out else f"ended with status {ran.returncode}"
        summary = f"`{command}` {ending}.\n{quoted}".rstrip()
        self.stage.keep(f"{name}.log", ran.stdout)
        self.desk.log.emit("log", text=summary)
        return Check(ran.returncode, ran.timed_out, output, summary)

    async def ask(self, prompt: Prompt, dollars: float) -> Reply:
        """One turn, after which the student's processes are dead. A subscription's usage limit is waited out."""
        limits = Limits(seconds=self.settings.loop_timeout_s, cost_usd=dollars)
        self.stage.keep("system-prompt.md", prompt.system or "")
        self.stage.keep("prompt.md", prompt.text)
        await self.put("/chalk/system-prompt.md", (prompt.system or "").encode())
        while True:
            try:
                reply = await self.desk.take_turn(prompt, limits)
                break
            except chalk_gateway.UsageLimit as limit:
                await self.sandbox.end_turn()
                pause = max(limit.resets_at - time.time(), _MIN_PAUSE_S) if limit.resets_at else _UNKNOWN_PAUSE_S
                until = time.strftime("%a %H:%M:%S", time.localtime(time.time() + pause))
                self.ticket.say(f"The subscription's usage limit is reached. Pausing until {until}.")
                await asyncio.sleep(pause)
        await self.sandbox.end_turn()
        self.stage.stop_reason = reply.stop_reason
        self.stage.keep("answer.txt", reply.text)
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


@contextlib.contextmanager
def _unless_sabotaged() -> Iterator[None]:
    try:
        yield
    except SandboxLost:
        raise
    except Fault:
        return

"""The backends of one command, and the sandboxes started on them."""

import asyncio
import contextlib
import dataclasses
import functools
import os
import resource
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from typing import Any, Self, TypeVar

from chalk.author.task import Limits
from chalk.engine.contracts.agent import Agent
from chalk.engine.contracts.backend import Backend, SandboxSpec
from chalk.engine.desk import Desk
from chalk.engine.registry import registry
from chalk.engine.sandbox import Sandbox
from chalk.engine.settings import Settings
from chalk.engine.store import RunLog
from chalk.protocol.errors import ChalkError, Unavailable, UsageError
from chalk.protocol.layout import Identity

T = TypeVar("T")


def make_agent(settings: Settings) -> Agent:
    agent: Agent = registry().load("agent_adapters", settings.agent, "agent")(settings)
    return agent


class Runner:
    """An async context manager. Sandboxes started from one runner share its warm backends."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._backends: dict[str, Backend] = {}
        self._shared: dict[Hashable, asyncio.Future[Any]] = {}
        # Each open sandbox holds a few descriptors, and the usual soft limit is 1024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(10240, hard % (1 << 63))), hard))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for work in self._shared.values():
            work.cancel()
        await asyncio.gather(*self._shared.values(), return_exceptions=True)
        await asyncio.gather(*(backend.close() for backend in self._backends.values()))

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work` for the first caller with this key, and share its result. A failure is not remembered."""
        known = self._shared.get(key)
        if known is None or (known.done() and (known.cancelled() or known.exception())):
            known = self._shared[key] = asyncio.ensure_future(work())
        result: T = known.result() if known.done() else await asyncio.shield(known)
        return result

    def backend(self, name: str) -> Backend:
        if name not in self._backends:
            self._backends[name] = registry().load("sandbox_backends", name, "backend")(self.settings)
        return self._backends[name]

    async def choose_backend(self, spec: SandboxSpec) -> str:
        """The backend that the settings name, or else the first that can run `spec`, made ready for it."""
        needs = (spec.identity, spec.image, spec.dockerfile, spec.quota, spec.root_venv)
        return await self.once(needs, functools.partial(self._choose, spec))

    async def _choose(self, spec: SandboxSpec) -> str:
        named = self.settings.backend
        refusals = []
        for name in [named] if named else [entry.name for entry in registry().all("sandbox_backends")]:
            try:
                backend = self.backend(name)
                if spec.quota.gpus and not backend.gpus:
                    raise Unavailable("It offers no GPUs.")
                if spec.identity is Identity.ROOT and not backend.root_student:
                    raise Unavailable("It cannot let the student be root.")
                await backend.prepare(spec)
                return str(name)
            except UsageError:
                raise
            except ChalkError as error:
                refusals.append(f"{name}: {error}")
        reasons = "\n".join(refusals) or f"None is installed.{registry().broken_note()}"
        raise Unavailable(f"{'The' if named else 'No'} backend can{'not' * bool(named)} run {spec.label}.\n{reasons}")

    @contextlib.asynccontextmanager
    async def open_desk(
        self,
        spec: SandboxSpec,
        log: RunLog,
        *,
        agent: Agent | None = None,
        settings: Settings | None = None,
        limits: Limits = Limits(),  # noqa: B008
        tools: Mapping[str, str] = {},
    ) -> AsyncIterator[Desk]:
        """Start a sandbox with every plugin's services, and remove it when the block ends."""
        settings = settings or self.settings
        name = await self.choose_backend(spec)
        backend = self.backend(name)
        mounts = spec.mounts
        if agent and type(agent).mounts is not Agent.mounts:
            mounts += tuple(await asyncio.to_thread(agent.mounts, backend.platform))
        spec = dataclasses.replace(spec, mounts=mounts, hidden=(*spec.hidden, spec.project, log.dir.parent.parent))
        async with Sandbox.start(backend, spec) as sandbox, contextlib.AsyncExitStack() as services:
            desk = Desk(sandbox, settings, log, limits, tools)
            desk.backend, desk.agent = name, agent
            if passed := {name: os.environ[name] for name in settings.pass_env if name in os.environ}:
                await sandbox.set_env(passed)
            for entry in registry().all("services"):
                service = registry().load("services", entry.name, "service")
                desk.services[entry.name] = await services.enter_async_context(service(desk))
            yield desk

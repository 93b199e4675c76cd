"""What the runs of one command share: warm backends, builds, and the machine's memory."""

import asyncio
import contextlib
import functools
import resource
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Self, TypeVar

from chalk.engine.contracts.agent import Agent
from chalk.engine.contracts.backend import Backend, SandboxSpec
from chalk.engine.desk import Service
from chalk.engine.registry import registry
from chalk.engine.settings import Settings
from chalk.protocol.errors import ChalkError, Unavailable, UsageError
from chalk.protocol.layout import Identity
from chalk.runtime import cache
from chalk.runtime.admission import Admission

T = TypeVar("T")
_DESCRIPTORS = 10240  # Each open sandbox holds a few, and the usual soft limit is 1024.


def make_agent(settings: Settings) -> Agent:
    agent: Agent = registry().load("agent_adapters", str(settings.agent), "agent")(settings)
    return agent


class Runner:
    """An async context manager. Its backends get `settings`, whatever those of each run are."""

    def __init__(self, settings: Settings, admission: Admission | None = None) -> None:
        self.settings = settings
        self.admission = admission or Admission()
        self._backends: dict[str, Backend] = {}
        self._retired: list[Backend] = []
        self._shared: dict[Hashable, asyncio.Future[Any]] = {}
        self._cache_losses = cache.losses()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for work in self._shared.values():
            work.cancel()
        await asyncio.gather(*self._shared.values(), return_exceptions=True)
        await asyncio.gather(*(backend.close() for backend in (*self._retired, *self._backends.values())))

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work` for the first caller with this key, and share its result. A failure is not remembered."""
        known = self._shared.get(key)
        if known is None or (known.done() and (known.cancelled() or known.exception())):
            known = asyncio.ensure_future(work())
            self._shared[key] = known
        result: T = known.result() if known.done() else await asyncio.shield(known)
        return result

    async def services(self) -> dict[str, Service]:
        """What the plugins attach to every sandbox."""

        def load() -> dict[str, Service]:
            names = [entry.name for entry in registry().all("services")]
            return {name: registry().load("services", name, "service") for name in names}

        return await self.once("services", functools.partial(asyncio.to_thread, load))

    def backend(self, name: str) -> Backend:
        if name not in self._backends:
            self._backends[name] = registry().load("sandbox_backends", name, "backend")(self.settings)
        return self._backends[name]

    async def choose_backend(self, spec: SandboxSpec) -> str:
        """The backend that the settings name, or else the first that can run `spec`, made ready for it."""
        self._start_over_if_the_cache_is_gone()
        return await self.once(_needs(spec), functools.partial(self._choose, spec))

    async def refusal(self, spec: SandboxSpec) -> str | None:
        """Why no backend could run `spec`, as far as can be told with nothing built."""

        async def ask_each() -> str | None:
            chosen, refusals = await self._first_that_passes(functools.partial(self._check, spec))
            return None if chosen else " ".join(refusals)

        return await self.once(("refusal", _needs(spec)), ask_each)

    def _start_over_if_the_cache_is_gone(self) -> None:
        """The backends and builds so far rely on its folders."""
        losses = cache.losses()
        if losses > self._cache_losses:
            self._cache_losses = losses
            self._retired += self._backends.values()
            self._backends = {}
            self._shared = {}

    async def _choose(self, spec: SandboxSpec) -> str:
        async def prepare(name: str) -> None:
            await self._check(spec, name)
            await self.backend(name).prepare(spec)

        chosen, refusals = await self._first_that_passes(prepare)
        if chosen:
            return chosen
        if self.settings.backend:
            raise Unavailable("\n".join([f"The backend cannot run {spec.label}.", *refusals]))
        raise Unavailable("\n".join([f"No backend can run {spec.label}.", *refusals]))

    async def _first_that_passes(self, trial: Callable[[str], Awaitable[None]]) -> tuple[str | None, list[str]]:
        """That backend's name, and the reasons of those before it."""
        named = self.settings.backend
        refusals: list[str] = []
        candidates = [named] if named else [entry.name for entry in registry().all("sandbox_backends")]
        for name in candidates:
            try:
                await trial(name)
                return name, refusals
            except UsageError:
                raise
            except ChalkError as error:
                refusals.append(f"{name}: {error}")
        return None, refusals or [f"None is installed.{registry().broken_note()}"]

    async def _check(self, spec: SandboxSpec, name: str) -> None:
        with contextlib.suppress(ChalkError):  # This only keeps the import off the loop. The next line reports.
            await asyncio.to_thread(registry().load, "sandbox_backends", name, "backend")
        backend = self.backend(name)
        if spec.quota.gpus and not backend.gpus:
            raise Unavailable("It offers no GPUs.")
        if spec.identity is Identity.ROOT and not backend.root_student:
            raise Unavailable("It cannot let the student be root.")
        await backend.check(spec)


def _needs(spec: SandboxSpec) -> Hashable:
    return (spec.identity, spec.image, spec.dockerfile, spec.quota, spec.root_venv)

"""Images for a backend that has no builder, from those that have."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from chalk.engine.contracts.backend import Backend, Image, SandboxSpec
from chalk.engine.registry import registry
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.protocol.errors import Unavailable


@contextlib.asynccontextmanager
async def engine_image(spec: SandboxSpec, settings: Settings) -> AsyncIterator[Image]:
    """The image that `spec` names, from the first backend that has it or can build it. Use it within the block."""
    refusals = []
    async with Runner(settings) as runner:
        for entry in registry().all("sandbox_backends"):
            kind = await asyncio.to_thread(registry().load, "sandbox_backends", entry.name, "backend")
            if kind.resolve_image is Backend.resolve_image:
                continue
            try:
                image = await runner.backend(entry.name).resolve_image(spec)
            except Unavailable as error:
                refusals.append(f"{entry.name}: {error}")
                continue
            yield image
            return
    raise Unavailable(" ".join(refusals) or "Images come from an engine: install chalk-sandbox-docker.")

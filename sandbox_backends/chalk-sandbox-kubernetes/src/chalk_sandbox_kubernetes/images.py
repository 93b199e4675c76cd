"""Which image a pod runs, and what is known of it. The API server knows nothing of images."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

from chalk.cli import note
from chalk.sdk import Fault, Identity, Image, SandboxSpec, Settings, Unavailable, engine_image
from chalk_sandbox_kubernetes import registry

DEFAULT = "chalk-sandbox:local"


@dataclass(frozen=True)
class PodImage:
    reference: str
    config: Mapping[str, object] | None = None
    id: str | None = None

    @property
    def pull_policy(self) -> str:
        return "Never" if self.reference == DEFAULT else "IfNotPresent"  # No registry has Chalk's own.


async def resolve(spec: SandboxSpec, settings: Settings, architecture: str) -> PodImage:
    """An image that an engine here has or builds comes first, and then one in its own registry."""
    check(spec, settings)
    name = spec.image or DEFAULT
    async with contextlib.AsyncExitStack() as stack:
        try:
            image = await stack.enter_async_context(engine_image(spec, settings.replace(pull=False)))
        except Unavailable as error:
            if spec.dockerfile and not spec.image:
                raise Unavailable(f"Building {spec.dockerfile.name} takes Docker or Podman. {error}") from None
            return await _look_up(name, spec, architecture)
        if image.architecture != architecture:
            if spec.image not in (None, DEFAULT):  # Its registry may have it for both.
                return await _look_up(name, spec, architecture)
            raise registry.WrongArchitecture(f"This machine builds images for {image.architecture}", architecture)
        if settings.kubernetes_registry:
            name = await _push(image, settings.kubernetes_registry)
        return PodImage(name, image.config, image.id)


def check(spec: SandboxSpec, settings: Settings) -> None:
    if spec.dockerfile and not spec.image and not settings.kubernetes_registry:
        raise Unavailable(
            f"The image from {spec.dockerfile.name} has no way to the nodes. "
            "Set `kubernetes_registry` to a repository that you can push to, and that they can pull from."
        )


async def _push(image: Image, repository: str) -> str:
    """Its tag is its id, so a node never runs an older image of the same name."""
    assert image.push
    reference = f"{repository}:{image.id}"
    if not await registry.has(reference):
        note(f"Pushing an image to {repository}.")
        await asyncio.to_thread(image.push, repository, image.id)
    return reference


async def _look_up(name: str, spec: SandboxSpec, architecture: str) -> PodImage:
    try:
        if name == DEFAULT:
            raise Unavailable("No engine here has it.")
        found = await registry.describe(name, architecture)
    except registry.WrongArchitecture:
        raise
    except Fault as error:
        # The nodes may have it, or may pull it with a login that this machine lacks.
        if spec.identity is not Identity.ROOT and spec.workdir != ".":
            return PodImage(name)
        raise Unavailable(
            f"This job goes by the user and the command of the image {name}, which cannot be read. {error} "
            "Check the name, and use `docker login` or `docker pull` on this machine."
        ) from None
    return PodImage(found.pinned_name, found.config, found.digest)

"""Which image a job runs in: a named one, the default, or one built from a Dockerfile. Everything here blocks."""

import functools
import glob
import json
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from chalk.cli import note
from chalk.sdk import (
    ChalkError,
    Fault,
    Image,
    Mount,
    SandboxSpec,
    Settings,
    Unavailable,
    certificates,
    registry,
    runtime,
)
from chalk_sandbox_docker import builds, buildx
from chalk_sandbox_docker.context import RECIPE_IN_ARCHIVE, Context, read_recipe
from chalk_sandbox_docker.delivery import platform_for
from chalk_sandbox_docker.engine import Engine, error_in

DEFAULT = "chalk-sandbox:local"

_ADDED_AUTHORITIES = ("/usr/local/share/ca-certificates/**", "/etc/pki/ca-trust/source/anchors/*")


def resolve(engine: Engine, spec: SandboxSpec, settings: Settings) -> dict[str, Any]:
    """The engine's description of the image for `spec`."""
    if spec.dockerfile and not spec.image:
        check_builder(engine, spec.dockerfile, settings)
        return _from_dockerfile(engine, Context(spec.dockerfile, spec), settings)
    if spec.image in (None, DEFAULT):
        return _default(engine, settings)
    assert spec.image
    if not settings.pull:
        if image := engine.find_image(spec.image):
            return image
        raise missing(engine, spec.image)
    return builds.once(engine, spec.image, functools.partial(_pull, engine, spec.image))


def missing(engine: Engine, name: str) -> Unavailable:
    return Unavailable(f"{engine.name} has no image {name}. Build it, or pass --pull to fetch it.")


def _pull(engine: Engine, name: str) -> None:
    note(f"Fetching {name}.")
    for event in engine.api.pull(name, stream=True, decode=True):
        if error := "it was interrupted" if engine.is_closed else error_in(event):
            raise Unavailable(f"{engine.name} could not fetch {name}: {error}")


def _default(engine: Engine, settings: Settings) -> dict[str, Any]:
    return builds.once(engine, DEFAULT, functools.partial(build_default, engine, settings))


def build_default(
    engine: Engine, settings: Settings, *, show: Callable[[str], object] = lambda _: None, **options: Any
) -> None:
    def fill(archive: tarfile.TarFile) -> None:
        recipe = Path(__file__).with_name("Dockerfile").read_text(encoding="utf-8")
        for number, file in enumerate(_agents_files(platform_for(engine, settings))):
            archive.add(file.source.resolve(), f"agents/{number}", filter=runtime.as_roots)
            recipe += f"COPY {json.dumps([f'agents/{number}', file.target])}\n"
        builds.add_text(archive, "Dockerfile", recipe)
        builds.add_text(archive, "certificates/README", "The authorities that the building machine trusted.\n")
        for number, certificate in enumerate(host_authorities()):
            builds.add_text(archive, f"certificates/{number}.crt", certificate + "\n")

    note(f"Building {DEFAULT} on {settings.base_image}, which takes a minute or two.")
    options |= {"network": settings.build_network, "arguments": {"BASE": settings.base_image}}
    builds.build(engine, DEFAULT, fill, about=DEFAULT, show=show, **options)


def _agents_files(platform: str | None) -> Iterator[Mount]:
    """The programs that installed agents want in the default image. Runs do not depend on them: agents mount theirs."""
    for entry in registry().all("agent_adapters"):
        try:
            agent = registry().load("agent_adapters", entry.name, "agent")
            yield from agent.image_files(platform) if hasattr(agent, "image_files") else ()
        except ChalkError as error:
            note(f"The image goes without {entry.name}. {error}")


def host_authorities() -> list[str]:
    """The certificates that this machine was told to trust."""
    added = [file for pattern in _ADDED_AUTHORITIES for file in glob.glob(pattern, recursive=True)]
    return sorted(certificates.read([*certificates.named_bundles(), *added]))


def check_builder(engine: Engine, dockerfile: Path, settings: Settings) -> None:
    """Refuse a Dockerfile that the builder at hand would get wrong."""
    if buildx.can_build(engine, settings.build_network):
        return
    features = dict.fromkeys(read_recipe(dockerfile).newer_features())
    lacking = [feature for feature in features if engine.builder_lacks(feature)]
    if lacking:
        raise Unavailable(f"Its {dockerfile.name} uses {' and '.join(lacking)}. {engine.builder_remedy}")


def _from_dockerfile(engine: Engine, context: Context, settings: Settings) -> dict[str, Any]:
    network = settings.build_network
    with_buildx = buildx.can_build(engine, network)

    def make() -> None:
        note(f"Building {context.dockerfile}.")
        if with_buildx:
            buildx.build(engine, tag, context, network)
        else:
            about = str(context.dockerfile)
            builds.build(engine, tag, context.fill, about=about, network=network, dockerfile=RECIPE_IN_ARCHIVE)

    names = context.recipe.bases
    bases = [_default(engine, settings) if name == DEFAULT else engine.find_image(name) for name in names]
    tag = builds.tag_for("environment", (context.digest(), [base and base["Id"] for base in bases], with_buildx))
    return builds.once(engine, tag, make)


def describe(engine: Engine, image: dict[str, Any]) -> Image:
    def export(file: Path) -> None:
        with engine.translating(), engine.unstarted(image["Id"]) as container, open(file, "wb") as archive:
            archive.writelines(engine.api.export(container))

    def push(repository: str, tag: str) -> None:
        with engine.translating():
            engine.api.tag(image["Id"], repository, tag)
            for event in engine.api.push(repository, tag, stream=True, decode=True):
                error = error_in(event)
                if error:
                    raise Fault(f"{engine.name} could not push {repository}:{tag}: {error}")

    config = image.get("Config") or {}
    lines = [*(config.get("Env") or ()), config_variable(image)]
    env = dict(line.partition("=")[::2] for line in lines)
    return Image(image["Id"].removeprefix("sha256:"), env, export, config, push, image["Architecture"])


def config_variable(image: dict[str, Any]) -> str:
    """Tells the proctor how the image would have started, which imported tasks and services go by."""
    ((name, value),) = runtime.image_variables(image.get("Config") or {}).items()
    return f"{name}={value}"

"""From the services that a task or `chalk.toml` declares to plain data, with every field checked."""

import dataclasses
import math
import os
import re
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chalk.author.service import Service
from chalk.author.task import Resources
from chalk.engine.contracts.service import ServiceSpec
from chalk.engine.contracts.task import Upload
from chalk.jobs.fields import checked_dockerfile, checked_fields
from chalk.protocol.command import Command
from chalk.protocol.errors import UsageError, unknown

_NAME = re.compile(r"[a-z][a-z0-9_-]{0,62}")
_TAKEN_NAMES = ("localhost", "chalk")
_MOST_SERVICES = 32
_HIGHEST_PORT = 65535
_EXAMPLE = '{"db": Service(image="postgres:16", port=5432)}'


def read_services(given: object, project: Path) -> tuple[ServiceSpec, ...]:
    """`given` maps each name to a `Service` or to its fields. Each starts once those before it are ready."""
    if not isinstance(given, Mapping):
        raise UsageError(f"`services` must give each service a name, as in {_EXAMPLE}, not {reprlib.repr(given)}.")
    if len(given) > _MOST_SERVICES:
        raise UsageError(f"There are {len(given)} services, and the most is {_MOST_SERVICES}.")
    services: list[ServiceSpec] = []
    for name, declared in given.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name) or name in _TAKEN_NAMES:
            raise UsageError(
                f"A service cannot be named {name!r}. Its name is a host's: a small letter, and then small letters, "
                f"digits, - and _. {' and '.join(_TAKEN_NAMES)} are taken."
            )
        try:
            service = _spec_of(name, _as_service(declared), project)
        except UsageError as error:
            raise UsageError(f"The service {name}: {error}") from None
        for earlier in services:
            _check_ports(earlier, service)
        services.append(dataclasses.replace(service, after=[each.name for each in services]))
    return tuple(services)


def _as_service(declared: object) -> Service:
    if isinstance(declared, Service):
        return declared
    if not isinstance(declared, Mapping):
        raise UsageError(f"it must be a chalk.Service or an object with its fields, not {reprlib.repr(declared)}.")
    names = [field.name for field in dataclasses.fields(Service)]
    for name in declared:
        if name not in names:
            raise unknown("field", str(name), names)
    return Service(**{name: value for name, value in declared.items() if value is not None})


def _spec_of(name: str, service: Service, project: Path) -> ServiceSpec:
    image = service.image
    if image is not None and not (isinstance(image, str) and re.fullmatch(r"\S+", image)):
        raise UsageError(f"`image` must be an image's name, not {reprlib.repr(image)}.")
    if image and service.dockerfile:
        raise UsageError("set `image` or `dockerfile`, not both.")
    if not (image or service.dockerfile):
        if service.command is None:
            raise UsageError("it needs an `image`, a `dockerfile` or a `command`.")
        if service.resources is not None:
            raise UsageError("`resources` are for a service with an `image` or a `dockerfile`.")
    seconds = service.ready_seconds
    if type(seconds) not in (int, float) or not 0 < seconds < math.inf:
        raise UsageError(f"`ready_seconds` must be a number above 0, not {seconds!r}.")
    resources = checked_fields(Resources, service.resources or {})
    if resources.gpus:  # Each run would hold some, and wait for more.
        raise UsageError("a service cannot have GPUs.")
    return ServiceSpec(
        name,
        image=image,
        dockerfile=checked_dockerfile(project, service.dockerfile) if service.dockerfile else None,
        command=_command("command", service.command),
        env=_env(service.env),
        files=_files(service.files, project),
        resources=resources,
        ports=_ports(service),
        ready=_command("ready", service.ready),
        ready_seconds=seconds,
    )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _command(field: str, given: Any) -> Command | None:
    if given is None:
        return None
    if _is_text(given) and given.strip():
        return str(given).replace("\r\n", "\n").strip()
    if isinstance(given, list | tuple) and given and all(map(_is_text, given)):
        return list(given)
    raise UsageError(f"`{field}` must be a shell command or a list of words, not {reprlib.repr(given)}.")


def _ports(service: Service) -> list[int]:
    given = service.port
    if given is None:
        if service.image or service.dockerfile:
            raise UsageError("it needs a `port`, as nothing else leads into its sandbox.")
        return []
    ports: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not ports or not all(type(port) is int and 0 < port <= _HIGHEST_PORT for port in ports):
        raise UsageError(f"`port` must be a number from 1 to {_HIGHEST_PORT}, or a list of them, not {given!r}.")
    return sorted(set(ports))


def _env(given: object) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise UsageError(f"`env` must map names to values, not {reprlib.repr(given)}.")
    for name, value in given.items():
        if not _is_text(name) or not name or "=" in name:
            raise UsageError(f"`env` cannot have a variable named {name!r}.")
        if not _is_text(value) and type(value) is not int:
            raise UsageError(f"the variable {name} must be text or a whole number, not {reprlib.repr(value)}.")
    return {name: str(value) for name, value in given.items()}


def _files(given: object, project: Path) -> Sequence[Upload]:
    if given is None:
        return ()
    if isinstance(given, str | os.PathLike) and os.path.isdir(project / given):
        folder = (project / given).resolve()
        if folder.is_relative_to(project.resolve()):
            return [Upload(folder, ".")]
    raise UsageError(f"`files` must be the path of a folder in {project}, not {reprlib.repr(given)}.")


def _check_ports(first: ServiceSpec, second: ServiceSpec) -> None:
    """A service beside the student listens in the very sandbox in which every other one's ports appear."""
    shared = set(first.ports) & set(second.ports)
    if shared and not (first.has_image and second.has_image):
        raise UsageError(f"The services {first.name} and {second.name} both have the port {min(shared)}. Change one.")

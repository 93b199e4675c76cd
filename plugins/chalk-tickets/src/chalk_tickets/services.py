"""The services that `chalk.toml` declares. They get nothing of the checkout but what git tracks."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from chalk.sdk import Settings, Upload, UsageError
from chalk.services import ServiceSpec, read_services
from chalk_git.git import Git


def declared_services(settings: Settings, git: Git) -> list[ServiceSpec]:
    services = []
    for service in read_services(settings.services, settings.project):
        if service.dockerfile:  # A build has the network, and its context would have the checkout's ignored secrets.
            raise UsageError(f"The service {service.name}: a ticket builds no `dockerfile`. Give an `image`.")
        files = [file for upload in service.files for file in _tracked_in(upload.source, git)]
        if service.files and not files:
            raise UsageError(f"The service {service.name}: git tracks nothing in its `files`. Add them.")
        services.append(dataclasses.replace(service, files=files))
    return services


def _tracked_in(folder: Path, git: Git) -> Iterator[Upload]:
    """A link is left out, as it could lead to any file of the user's."""
    names = git.try_run("-C", str(folder), "ls-files", "-z") or ""
    for name in filter(None, names.split("\0")):
        file = folder / name
        if file.is_file() and file.resolve() == file:
            yield Upload(file, name)

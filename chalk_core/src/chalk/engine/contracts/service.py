"""A service as a loader hands it over. `chalk.Service` is what people write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chalk.author.task import Resources
from chalk.engine.contracts.task import Upload
from chalk.protocol.command import Command
from chalk.protocol.service_requests import Restart
from chalk.runtime.digests import digest, digest_of_content, digest_of_listing

STUDENT = ""
"""What stands for the student's sandbox among the names of services."""


@dataclass(frozen=True)
class ServiceSpec:
    name: str
    image: str | None = None
    dockerfile: Path | None = None
    command: Command | None = None
    """None means the image's own, as it does for `entrypoint`, `user` and `workdir`."""
    entrypoint: Sequence[str] | None = None
    user: str | None = None
    workdir: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Upload] = ()
    """A relative target is below the folder in which it starts."""
    folders: Sequence[str] = ()
    """They are made if the image lacks them."""
    resources: Resources = field(default_factory=Resources)
    ports: Sequence[int] = ()
    ready: Command | None = None
    """None means the image's own health check, and an empty list means no check."""
    ready_seconds: float = 60
    after: Sequence[str] = ()
    """The services that must be ready before it starts."""
    is_one_off: bool = False
    """It is ready once it has ended with status 0."""
    restart: Restart = Restart.NEVER
    aliases: Sequence[str] = ()
    apart_from: Sequence[str] = ()
    """It neither reaches these nor is reached by them. `STUDENT` may be one."""
    opens_all_ports: bool = False
    """As on a container network, any port can be reached while it listens there, and `ports` need not listen."""
    students_names: Sequence[str] = ()
    """With any, it reaches each port on which something listens in the student's sandbox."""
    allow: Sequence[str] = ()
    """The hosts outside that it may reach. The loader takes them from what the user has consented to."""

    @property
    def has_image(self) -> bool:
        return bool(self.image or self.dockerfile)


def digest_of_services(services: Sequence[ServiceSpec], period: int) -> str:
    """It is the same wherever the project lies. `period` is as for `digest_of_listing`."""
    described = []
    for service in services:
        files = [(upload.target, digest_of_listing(upload.source, period)) for upload in service.files]
        recipe = service.dockerfile and digest_of_content(service.dockerfile)
        described.append(vars(service) | {"files": files, "dockerfile": recipe, "resources": vars(service.resources)})
    return digest(described)

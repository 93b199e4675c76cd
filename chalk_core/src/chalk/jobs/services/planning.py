"""Where each service runs, and who knows it by which name.

No sandbox has a network. Each has an address on the loopback of the others, where its ports are relayed to it.
"""

import dataclasses
import ipaddress
from collections.abc import Iterator, Sequence

from chalk.engine.contracts.backend import RamDisk, SandboxSpec
from chalk.engine.contracts.service import STUDENT, ServiceSpec
from chalk.engine.settings import Settings
from chalk.jobs.specs import as_in_plain_container, quota_for, ticket_spec
from chalk.protocol import layout
from chalk.protocol.layout import Identity

_FIRST_ADDRESS = ipaddress.IPv4Address("127.77.0.1")
_IMAGES_WORKDIR = "."


class ServicePlan:
    def __init__(self, services: Sequence[ServiceSpec], students: SandboxSpec, settings: Settings) -> None:
        self.services = {service.name: service for service in services}
        self.addresses = {name: str(_FIRST_ADDRESS + number) for number, name in enumerate([STUDENT, *self.services])}
        self._students = students
        self._settings = settings
        hosts = dict.fromkeys([*students.hosts, *self._hosts_of(STUDENT)])
        self.students_sandbox = dataclasses.replace(students, hosts=tuple(hosts))
        self.sandboxes = {each.name: self._sandbox_of(each) for each in services if not self._is_beside(each)}
        """Those of the services that have their own."""

    def _is_beside(self, service: ServiceSpec) -> bool:
        """Only a task's sandbox has a second user to run it as."""
        return not service.has_image and self._students.identity is Identity.TASK

    def reaches(self, client: str, server: str) -> bool:
        """Whether the ports of `server` are to appear in the sandbox of `client`."""
        if client == server:
            return False
        for name, other in ((client, server), (server, client)):
            if name != STUDENT and other in self.services[name].apart_from:
                return False
        if client == STUDENT:
            return True
        if server == STUDENT:
            return bool(self.services[client].students_names)
        # The client listens on such a port itself, and so would reach itself under the other's name.
        return set(self.services[client].ports).isdisjoint(self.services[server].ports)

    def address_in(self, client: str, server: str) -> str:
        """To the student, a service that is only a command is on localhost too."""
        if client == STUDENT and not self.services[server].has_image:
            return layout.LOOPBACK
        return self.addresses[server]

    def _hosts_of(self, client: str) -> Iterator[tuple[str, str]]:
        for server, service in self.services.items():
            if server == client or self.reaches(client, server):
                yield from ((name, self.address_in(client, server)) for name in (server, *service.aliases))
        if self.reaches(client, STUDENT):
            yield from ((name, self.addresses[STUDENT]) for name in self.services[client].students_names)

    def _sandbox_of(self, service: ServiceSpec) -> SandboxSpec:
        label = f"the service {service.name} of {self._students.label}"
        spec = self._like_a_container(service, label) if service.has_image else ticket_spec(label, self._settings)
        hosts = tuple(self._hosts_of(service.name))
        return dataclasses.replace(spec, hosts=hosts, hidden=self._students.hidden, has_student=False)

    def _like_a_container(self, service: ServiceSpec, label: str) -> SandboxSpec:
        """An image's entrypoint expects to start as root, and to become the service's user by itself."""
        quota = as_in_plain_container(quota_for(service.resources, self._settings), service.resources, self._settings)
        return SandboxSpec(
            identity=Identity.ROOT,
            project=self._settings.project,
            label=label,
            quota=quota,
            workdir=service.workdir or _IMAGES_WORKDIR,
            home="/root",
            image=service.image,
            dockerfile=service.dockerfile,
            ram_disks=(RamDisk(layout.PRIVATE, quota.memory, 0o700), RamDisk(layout.SCRATCH, quota.disk, 0o711)),
        )

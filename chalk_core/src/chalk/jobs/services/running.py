"""A run's services, from their start to what is known of them at its end."""

import asyncio
import contextlib
import posixpath
from collections.abc import Sequence
from typing import Self

from chalk.engine import events
from chalk.engine.blame import Evidence, ServiceEvidence
from chalk.engine.contracts.service import STUDENT, ServiceSpec
from chalk.engine.desk import Desk
from chalk.engine.sandbox import Sandbox
from chalk.jobs.services.planning import ServicePlan
from chalk.jobs.services.relaying import ANSWER_S, Server
from chalk.protocol import layout
from chalk.protocol.clock import Countdown
from chalk.protocol.errors import Fault, RemoteFault
from chalk.protocol.requests import HostServices
from chalk.protocol.service_requests import ReadService, ServiceState, StartService
from chalk.protocol.text import printable

_FIRST_ID = 60001  # Distributions give out no id from here to 64999.
_FIRST_PAUSE_S = 0.01
_LONGEST_PAUSE_S = 0.2
_WAIT_FOR_ANY_PORT_S = 30


class RunningServices:
    """An async context manager. Nothing runs until `start`, and every service's sandbox is gone after the block.

    The desk's sandbox must have been started from the `students_sandbox` of the same services' `ServicePlan`.
    """

    def __init__(self, desk: Desk, services: Sequence[ServiceSpec]) -> None:
        self.evidence: list[ServiceEvidence] = []
        """It is filled as the block ends."""
        self._desk = desk
        self._plan = ServicePlan(services, desk.sandbox.spec, desk.settings)
        self._servers = {STUDENT: Server(desk.sandbox, [self._plan.addresses[STUDENT]])}
        self._is_ready = {name: asyncio.Event() for name in self._plan.services}
        self._exits = contextlib.AsyncExitStack()
        self._watching: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        async with self._exits:
            if self._watching:
                self._watching.cancel()
            if kind is None or issubclass(kind, Exception):
                opened = [service for name, service in self._plan.services.items() if name in self._servers]
                self.evidence = await asyncio.gather(*map(self._finish, opened))

    # Starting.

    async def start(self, most_seconds: float) -> None:
        """Return once every service is ready. Each has its own time for that, and at most `most_seconds`."""
        services = self._plan.services.values()
        await self._desk.sandbox.ask(HostServices(), ANSWER_S, "prepare for services")
        for service in services:
            self._servers[service.name] = Server(await self._open_sandbox(service), self._addresses_of(service))
        for service in services:
            await self._copy_files(service)
            if not service.opens_all_ports:
                await self._offer(service.name, service.ports)
        if any(service.opens_all_ports for service in services):
            self._watching = asyncio.create_task(self._watch_ports())
        try:
            async with asyncio.TaskGroup() as group:
                for service in services:
                    group.create_task(self._start_in_turn(service, most_seconds))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        await self._offer_open_ports()

    async def _open_sandbox(self, service: ServiceSpec) -> Sandbox:
        desk = self._desk
        if service.name not in self._plan.sandboxes:
            return desk.sandbox
        settings = desk.settings.replace(allow=list(service.allow), tool_allow=[], pass_env=[])
        opening = desk.run.open_desk(self._plan.sandboxes[service.name], settings=settings)
        sandbox = (await self._exits.enter_async_context(opening)).sandbox
        await sandbox.ask(HostServices(), ANSWER_S, "prepare for services")
        return sandbox

    def _addresses_of(self, service: ServiceSpec) -> list[str]:
        """On a container network, what listens on localhost alone is out of reach."""
        own = self._plan.addresses[service.name]
        return [own] if service.opens_all_ports else [own, layout.LOOPBACK, "::1"]

    async def _copy_files(self, service: ServiceSpec) -> None:
        sandbox = self._servers[service.name].sandbox
        folder = "" if service.name in self._plan.sandboxes else f"{layout.SERVICES}/{service.name}"
        for upload in service.files:
            target = posixpath.join(folder, upload.target)
            await sandbox.upload(upload.source, target, root=True, replace=posixpath.isabs(upload.target))

    async def _start_in_turn(self, service: ServiceSpec, most_seconds: float) -> None:
        for name in service.after:
            await self._is_ready[name].wait()
        await self._offer_open_ports()
        await self._start(service, most_seconds)
        self._is_ready[service.name].set()

    async def _start(self, service: ServiceSpec, most_seconds: float) -> None:
        sandbox = self._servers[service.name].sandbox
        own_id = _FIRST_ID + list(self._plan.services).index(service.name)
        request = StartService(
            name=service.name,
            command=service.command,
            entrypoint=service.entrypoint,
            user=service.user,
            env=service.env,
            folders=service.folders,
            ready=service.ready,
            restart=service.restart,
            uses_image=service.has_image,
            own_id=None if service.name in self._plan.sandboxes else own_id,
        )
        await sandbox.ask(request, ANSWER_S, f"start the service {service.name}")
        seconds = min(service.ready_seconds, most_seconds)
        try:
            async with sandbox.clock.timeout(seconds):
                with sandbox.clock.counting(min(_WAIT_FOR_ANY_PORT_S, seconds / 2)) as patience:
                    await self._wait_until_ready(service, patience)
        except TimeoutError:
            state = await self._read(service)
            lack = await self._what_it_lacks(service, state) or "It was only just too late."
            fact = f"The service {service.name} was not ready within {seconds:g} s. {lack}"
            raise Fault(_with_output(fact, state)) from None

    async def _wait_until_ready(self, service: ServiceSpec, patience: Countdown) -> None:
        """Where nothing says when it is ready, it has as long as `patience` lasts to listen on some port."""
        pause = _FIRST_PAUSE_S
        while True:
            state = await self._read(service)
            if service.is_one_off and state.status == 0:
                return
            if _has_ended(state):
                fact = f"The service {service.name} ended with status {state.status} before it was ready."
                raise Fault(_with_output(fact, state))
            if not await self._what_it_lacks(service, state):
                is_unknown = service.opens_all_ports and not state.has_check and not patience.is_up
                if not is_unknown or await self._servers[service.name].read_ports():
                    return
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    async def _read(self, service: ServiceSpec) -> ServiceState:
        sandbox = self._servers[service.name].sandbox
        return await sandbox.ask(ReadService(service.name), ANSWER_S, f"report on the service {service.name}")

    async def _what_it_lacks(self, service: ServiceSpec, state: ServiceState) -> str | None:
        if service.is_one_off and state.status is None:
            return "It has not ended."
        if not service.opens_all_ports:
            closed = set(service.ports) - set(await self._servers[service.name].read_ports())
            if closed:
                return f"Nothing listens on its port {min(closed)}."
        if not state.passed_check:
            return f"Its check of readiness fails. {printable(state.checks_output)}".strip()
        return None

    # Ports.

    async def _offer(self, name: str, ports: Sequence[int]) -> None:
        plan = self._plan
        server = self._servers[name]
        for client in (STUDENT, *plan.sandboxes):
            sandbox = self._servers[client].sandbox
            if sandbox is server.sandbox or not plan.reaches(client, name):
                continue
            for port in ports:
                if self._can_take(client, name, port):
                    await self._offer_to(client, name, port)

    def _can_take(self, client: str, server: str, port: int) -> bool:
        """A relayed port is taken in the client's sandbox, and a service that is starting may yet want it."""
        if client == STUDENT:
            return True
        service = self._plan.services[client]
        if port in service.ports:
            return False
        is_declared = server != STUDENT and port in self._plan.services[server].ports
        return is_declared or server in service.after or self._is_ready[client].is_set()

    async def _offer_to(self, client: str, server: str, port: int) -> None:
        address = self._plan.address_in(client, server)
        source = self._plan.addresses[client]
        try:
            await self._servers[server].offer(port, self._servers[client].sandbox, address, source)
        except RemoteFault:
            places = [name or "the student's sandbox" for name in (server, client)]
            fact = f"The port {port} of {places[0]} cannot be reached from {places[1]}, which listens on it too."
            if not self._watching:
                raise Fault(fact) from None
            self._desk.log.record(events.Log(fact))

    async def _offer_open_ports(self) -> None:
        services = self._plan.services.values()
        names = [service.name for service in services if service.opens_all_ports]
        if any(service.students_names for service in services):
            names.append(STUDENT)
        for name in names:
            with contextlib.suppress(Fault):  # The others go on, and `_finish` reports a sandbox that is lost.
                await self._offer(name, await self._servers[name].read_ports())

    async def _watch_ports(self) -> None:
        while True:
            await asyncio.sleep(_LONGEST_PAUSE_S)
            await self._offer_open_ports()

    # Once they run.

    def forget_use(self) -> None:
        for server in self._servers.values():
            server.connections = 0

    def possibly_used(self) -> list[str]:
        """Those that have had a connection since `forget_use`, and those beside the student, where none shows."""
        own = self._plan.sandboxes
        return [name for name in self._plan.services if name not in own or self._servers[name].connections]

    async def restart_failed(self, most_seconds: float) -> list[str]:
        """Start each that is down again, with the files that it left. Returns what had happened to them."""
        failures = []
        for service in self._plan.services.values():
            failure = await self._failure_of(service)
            if failure:
                failures.append(failure)
                await self._start(service, most_seconds)
        return failures

    async def _failure_of(self, service: ServiceSpec) -> str | None:
        if service.is_one_off or not self._is_ready[service.name].is_set():
            return None
        state = await self._read(service)
        if _has_ended(state):
            return _with_output(f"The service {service.name} ended with status {state.status}.", state)
        lack = await self._what_it_lacks(service, state)
        return lack and _with_output(f"The service {service.name} is down. {lack}", state)

    async def _finish(self, service: ServiceSpec) -> ServiceEvidence:
        sandbox = self._servers[service.name].sandbox
        has_own = service.name in self._plan.sandboxes
        try:
            failure = await self._failure_of(service)
        except Fault as fault:
            # What became of the student's sandbox is evidence in its own right.
            failure = f"The service {service.name} is down. {fault}" if has_own else None
        evidence = Evidence()
        if has_own:
            await sandbox.read_last_vitals()
            evidence.error = sandbox.lost
            evidence.vitals = sandbox.vitals
            evidence.ending = await sandbox.remove()
        return ServiceEvidence(service.name, failure, evidence)


def _has_ended(state: ServiceState) -> bool:
    """A command that puts its server in the background ends with status 0, and the server lives on."""
    return state.status is not None and (state.status != 0 or not state.has_processes)


def _with_output(fact: str, state: ServiceState) -> str:
    output = printable(state.output).strip()
    return f"{fact}\nIt printed:\n{output}" if output else f"{fact}\nIt printed nothing."

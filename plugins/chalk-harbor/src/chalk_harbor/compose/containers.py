"""From a Compose file's containers to the student's sandbox and its services."""

import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path

from chalk import Resources
from chalk.sdk import UsageError
from chalk.services import STUDENT, Restart, ServiceSpec, command_of_health_check
from chalk_harbor import network
from chalk_harbor.compose import FILE, volumes
from chalk_harbor.compose.parsing import Container, parse
from chalk_harbor.compose.refusals import check_keys, refusal
from chalk_harbor.config import MAIN
from chalk_harbor.folder import Folder

_HOST_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_DURATIONS_PART = re.compile(r"([\d.]+)([a-zµ]+)")
_RESTARTS = {"always": Restart.ALWAYS, "unless-stopped": Restart.ALWAYS, "on-failure": Restart.ON_FAILURE}
_LEAST_READY_S = 120
_ONE_OFF_S = 600
_MOST_SERVICES = 32


class Composition:
    def __init__(self, folder: Folder) -> None:
        project = parse(folder)
        check_keys(folder, project)
        self._folder = folder
        self._containers: Mapping[str, Container] = project["services"]
        volumes.check_volumes(folder, self._containers)
        others = [name for name in self._containers if name != MAIN]
        if others:
            self._check_network(others)
        self.services = tuple(map(self._service, others))
        self.hosts = tuple(map(_on_loopback, self._containers[MAIN].get("extra_hosts", ())))
        given = {value for service in self.services for value in service.env.values()}
        passed = (name for name in folder.settings.pass_env if os.environ.get(name))
        self.withheld = frozenset(name for name in passed if any(os.environ[name] in value for value in given))
        """Variables of the host that a service gets. The student has one only if `main` is given it too."""

    def adjust_main(self) -> None:
        """Add what the file says to the folder's config, whose own variables and folder win as they do in Harbor."""
        main = self._containers[MAIN]
        environment = self._folder.config.environment
        self._folder.composed_env = _env_of(main)
        environment.workdir = environment.workdir or main.get("working_dir")
        limits = _resources_of(main)
        environment.cpus = limits.cpus or environment.cpus
        environment.memory_mb = limits.memory_mb or environment.memory_mb

    def _check_network(self, others: list[str]) -> None:
        if len(others) > _MOST_SERVICES:
            raise refusal(f"more than {_MOST_SERVICES} services")
        config = self._folder.config
        policies = [config.environment, config.agent, *config.verifiers, *(step.agent for step in config.steps)]
        if any(policy.network_mode not in (None, "public") for policy in policies):
            # Harbor then puts the containers in one network namespace, where all share localhost.
            raise refusal("Compose services together with a `network_mode` other than public")
        for name, container in self._containers.items():
            needed = others if name == MAIN else container.get("depends_on", ())
            for other in needed:
                shared = set(_ports_of(container)) & set(_ports_of(self._containers[other]))
                if shared and self._share_a_network(name, other):
                    raise refusal(f"{name} reaching {other} on the port {min(shared)}, which it listens on itself")

    def _share_a_network(self, first: str, second: str) -> bool:
        return bool(self._containers[first]["networks"].keys() & self._containers[second]["networks"].keys())

    def _service(self, name: str) -> ServiceSpec:
        container = self._containers[name]
        dockerfile = self._dockerfile_of(name)
        check = container.get("healthcheck", {})
        is_one_off = self._is_one_off(name)
        apart = [other for other in self._containers if not self._share_a_network(name, other)]
        script = " ".join([*(container.get("entrypoint") or ()), *(container.get("command") or ())])
        return ServiceSpec(
            name,
            image=None if dockerfile else container["image"],
            dockerfile=dockerfile,
            command=container.get("command"),
            entrypoint=container.get("entrypoint"),
            user=container.get("user"),
            workdir=container.get("working_dir"),
            env=_env_of(container),
            files=volumes.files_of(container),
            folders=volumes.folders_of(container),
            resources=_resources_of(container),
            ports=_ports_of(container),
            ready=_test_of(check),
            ready_seconds=_ONE_OFF_S if is_one_off else max(_seconds_until_unhealthy(check), _LEAST_READY_S),
            after=[other for other in container.get("depends_on", ()) if other in self._containers],
            is_one_off=is_one_off,
            restart=_RESTARTS.get(container.get("restart", ""), Restart.NEVER),
            aliases=self._names_of(name)[1:],
            apart_from=[STUDENT if other == MAIN else other for other in apart],
            opens_all_ports=True,
            students_names=self._names_of(MAIN),
            allow=network.granted([self._folder.config.environment], self._folder.settings, script),
        )

    def _dockerfile_of(self, name: str) -> Path | None:
        """A container may also name the image that another one builds."""
        container = self._containers[name]
        image = container.get("image")
        builders = [container, *(each for each in self._containers.values() if image and each.get("image") == image)]
        build = next((each["build"] for each in builders if "build" in each), None)
        if build is None:
            return None
        context = Path(build["context"])
        if not (context.is_absolute() and self._folder.holds(context)):
            raise UsageError(f"Compose's `build`, in {name}, leads out of the task's folder ({FILE}).")
        dockerfile = context / build["dockerfile"]
        if dockerfile.parent != context:
            raise refusal(f"a Dockerfile that is not at the top of its context, in {name}")
        return self._folder.need(str(dockerfile.relative_to(self._folder.root)))

    def _is_one_off(self, name: str) -> bool:
        waits = (each.get("depends_on", {}).get(name, {}) for each in self._containers.values())
        return any(wait.get("condition") == "service_completed_successfully" for wait in waits)

    def _names_of(self, name: str) -> list[str]:
        container = self._containers[name]
        names = [name, container.get("container_name", name)]
        for table in container["networks"].values():
            names += (table or {}).get("aliases", ())
        for link in (link for each in self._containers.values() for link in each.get("links", ())):
            linked, _, alias = link.partition(":")
            if linked == name and alias:
                names.append(alias)
        return list(dict.fromkeys(map(_checked_name, names)))


def _checked_name(name: str) -> str:
    if not _HOST_NAME.fullmatch(name) or name.lower() == "localhost":
        raise refusal(f"a host named {name!r}")
    return name


def _on_loopback(extra_host: str) -> tuple[str, str]:
    """Any other address would be one outside."""
    name, address = re.split("[=:]", extra_host, maxsplit=1)
    try:
        is_loopback = ipaddress.IPv4Address(address).is_loopback
    except ValueError:
        is_loopback = False
    if not is_loopback:
        raise refusal(f"Compose's `extra_hosts` with the address {address}")
    return _checked_name(name), address


def _env_of(container: Container) -> dict[str, str]:
    return {name: value for name, value in (container.get("environment") or {}).items() if value is not None}


def _resources_of(container: Container) -> Resources:
    limits = container.get("deploy", {}).get("resources", {}).get("limits", {})
    cpus = float(limits.get("cpus") or container.get("cpus") or 0)
    memory = int(limits.get("memory") or container.get("mem_limit") or 0)
    return Resources(cpus=cpus or None, memory_mb=memory >> 20 or None)


def _ports_of(container: Container) -> list[int]:
    """A range is left out, as any port is relayed once it listens."""
    ports = [port["target"] for port in container.get("ports", ())]
    ports += [str(port).partition("/")[0] for port in container.get("expose", ())]
    return sorted({int(port) for port in ports if str(port).isdecimal()})


def _test_of(check: Container) -> list[str] | None:
    if check.get("disable"):
        return []
    return command_of_health_check(check["test"]) if check.get("test") else None


def _seconds_until_unhealthy(check: Container) -> float:
    """The defaults are Docker's."""
    each_try = _seconds(check.get("interval", "30s")) + _seconds(check.get("timeout", "30s"))
    return _seconds(check.get("start_period", "0s")) + each_try * int(check.get("retries") or 3)


def _seconds(duration: str) -> float:
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in _DURATIONS_PART.findall(duration))

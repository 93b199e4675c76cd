"""What a Compose file may say. Only the keys that are listed here pass, so one that is new to Compose does not."""

import platform
from collections.abc import Iterator, Mapping
from typing import Any

from chalk.sdk import UsageError
from chalk_harbor.compose import FILE
from chalk_harbor.compose.parsing import KEEP_ALIVE, MAIN_IMAGE, Container
from chalk_harbor.config import MAIN
from chalk_harbor.folder import Folder

_OPEN_THE_HOST = {
    *("cap_add", "cgroup", "cgroup_parent", "device_cgroup_rules", "devices", "ipc", "network_mode", "pid"),
    *("privileged", "security_opt", "use_api_socket", "userns_mode", "uts", "volumes_from"),
}
# These change nothing that a program in the container can tell.
_HARMLESS = {"labels", "logging", "profiles", "pull_policy", "stop_grace_period", "stop_signal"}
_FOR_ALL = {
    *_HARMLESS,
    *("build", "command", "container_name", "cpus", "depends_on", "deploy", "env_file", "environment", "expose"),
    *("image", "links", "mem_limit", "networks", "platform", "ports", "restart", "volumes", "working_dir"),
}
_FOR_MAIN = {*_FOR_ALL, "extra_hosts", "stdin_open", "tty"}
_FOR_OTHERS = {*_FOR_ALL, "entrypoint", "healthcheck", "user"}
_PLATFORMS = {"x86_64": "linux/amd64", "aarch64": "linux/arm64", "arm64": "linux/arm64"}


def refusal(what: str) -> UsageError:
    return UsageError(f"Chalk does not support {what} ({FILE}).")


def check_keys(folder: Folder, project: Mapping[str, Any]) -> None:
    for name, container in project["services"].items():
        for key in _given(container):
            if key in _OPEN_THE_HOST:
                raise UsageError(f"Compose's `{key}`, in {name}, could open this machine to the task ({FILE}).")
    lacking = list(_unsupported_at_the_top(project))
    for name, container in project["services"].items():
        keys = list(_unsupported_keys(name, container))
        if name == MAIN:
            keys += _unsupported_in_main(folder, container)
        lacking += [f"Compose's `{key}`, in {name}" for key in keys]
    if lacking:
        raise refusal(lacking[0])


def _given(table: Mapping[str, Any] | None, *, besides: tuple[str, ...] = ()) -> list[str]:
    """Compose writes out some keys that say nothing."""
    keys = (key for key, value in (table or {}).items() if value not in (None, False, {}))
    return [key for key in keys if key not in besides and not key.startswith("x-")]


def _unsupported_at_the_top(project: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"Compose's `{key}`" for key in _given(project, besides=("name", "services", "networks", "volumes")))
    for kind, usual_driver in (("networks", "bridge"), ("volumes", "local")):
        for name, table in project.get(kind, {}).items():
            for key in _given(table, besides=("name", "labels", "attachable")):
                if (key, table[key]) != ("driver", usual_driver):
                    yield f"Compose's `{kind}.{name}.{key}`"


def _unsupported_keys(name: str, container: Container) -> Iterator[str]:
    yield from _given(container, besides=tuple(_FOR_MAIN if name == MAIN else _FOR_OTHERS))
    yield from (f"build.{key}" for key in _given(container.get("build"), besides=("context", "dockerfile")))
    deploy = container.get("deploy", {})
    resources = deploy.get("resources", {})
    yield from (f"deploy.{key}" for key in _given(deploy, besides=("resources",)))
    yield from (f"deploy.resources.{key}" for key in _given(resources, besides=("limits",)))
    yield from (f"limits.{key}" for key in _given(resources.get("limits"), besides=("cpus", "memory")))
    for table in container.get("networks", {}).values():
        yield from (f"networks.{key}" for key in _given(table, besides=("aliases",)))
    if container.get("platform") not in (None, _PLATFORMS.get(platform.machine())):
        yield "platform"
    if container.get("restart", "").startswith("on-failure:"):
        yield "restart: on-failure:N"
    protocols = [port.get("protocol", "tcp") for port in container.get("ports", ())]
    protocols += [str(port).partition("/")[2] or "tcp" for port in container.get("expose", ())]
    yield from (f"/{protocol}" for protocol in protocols if protocol != "tcp")
    if MAIN in container.get("depends_on", ()):
        yield f"depends_on: {MAIN}"


def _unsupported_in_main(folder: Folder, main: Container) -> Iterator[str]:
    """These may only repeat what Harbor sets anyway, as those of `harbor task migrate` do."""
    if main.get("command") not in (None, KEEP_ALIVE, ["sleep", "infinity"], ["tail", "-f", "/dev/null"]):
        yield "command"
    usual_build = {"context": str(folder.root / "environment"), "dockerfile": "Dockerfile"}
    if main.get("build", usual_build) != usual_build:
        yield "build"
    prebuilt = folder.config.environment.docker_image
    if prebuilt and main["image"] not in (prebuilt, MAIN_IMAGE):
        yield "image"

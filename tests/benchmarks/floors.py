"""What the workload costs with no harness at all, which no harness can beat."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import docker
from workload import COMMANDS, median_seconds, timed


class Floor(NamedTuple):
    one_s: float
    a_second: float


def _measure(run, at_once, count):
    one = median_seconds(run, 5)
    with ThreadPoolExecutor(at_once) as threads:
        seconds, _ = timed(lambda: list(threads.map(lambda _: run(), range(count))))
    return Floor(one, count / seconds)


def namespaces(at_once):
    """bash runs the commands in new namespaces."""
    script = "\n".join(["mount -t tmpfs tmpfs /tmp || exit", *COMMANDS])
    command = ["unshare", "--map-root-user", "--mount", "--net", "--ipc", "--uts", "--pid", "--fork", "bash", "-c"]
    return _measure(lambda: subprocess.run([*command, script], capture_output=True, check=True), at_once, 300)


def containers(image, at_once):
    """The engine's API creates, starts and removes a container, in which bash runs the commands."""
    api = docker.from_env().api
    config = {"Image": image, "Cmd": ["bash", "-c", "\n".join(COMMANDS)], "NetworkDisabled": True}
    config["HostConfig"] = {"NetworkMode": "none", "LogConfig": {"Type": "none"}}

    def run():
        container = api.create_container_from_config(config)["Id"]
        try:
            api.start(container)
            assert api.wait(container)["StatusCode"] == 0
        finally:
            api.remove_container(container, force=True)

    return _measure(run, at_once, 48)


def python_s():
    """A command in Python has at least to start the interpreter and import asyncio."""
    return median_seconds(lambda: subprocess.run([sys.executable, "-c", "import asyncio"], check=True), 7)

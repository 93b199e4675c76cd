"""Where Podman differs from Docker."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from docker.errors import NotFound

from chalk.sdk import Identity, SandboxSpec
from chalk_sandbox_docker.backend import Docker
from chalk_sandbox_docker.builds import PROXIES
from chalk_sandbox_docker.engine import SETTLE_S, Engine
from chalk_sandbox_podman import service


class PodmanEngine(Engine):
    name = "Podman"
    remedy = "Correct CONTAINER_HOST, or unset it and Chalk starts a service itself."

    def adapt(self, config: dict[str, Any], spec: SandboxSpec) -> None:
        host = config["HostConfig"]
        # Only the container itself records an OOM kill, so it stays until Chalk or the janitor removes it.
        host["AutoRemove"] = False
        config["StopTimeout"] = 0
        # It passes on the service's proxy settings, which can hold a password.
        config["Env"] += [f"{name}=" for each in PROXIES for name in (each, each.upper())]
        # It spells a RAM disk's owner as U, and would fill the disk with what the image has there.
        host["Tmpfs"] = {path: f"{text.partition(',uid=')[0]},U,notmpcopyup" for path, text in host["Tmpfs"].items()}
        if host.pop("DeviceRequests"):
            host["Devices"] = [{"PathOnHost": f"nvidia.com/gpu={number}"} for number in range(spec.quota.gpus)]
        if self.is_rootless and spec.identity is Identity.TICKET:
            host["UsernsMode"] = "keep-id"  # or the user's uid inside would be a stranger to the user's files

    def ran_out_of_memory(self, container: str) -> bool:
        with contextlib.suppress(NotFound):
            self.api.wait(container, timeout=SETTLE_S)
            state = self.api.inspect_container(container)["State"]
            return bool(state["OOMKilled"] and state["ExitCode"] == 137)
        return False


class Podman(Docker):
    engine_type = PodmanEngine
    _service: service.Service | None = None

    def locate(self) -> tuple[str, Sequence[int]]:
        if address := service.find():
            return address, ()
        self._service = self._service or service.Service()
        return self._service.address, [self._service.lifeline]

    async def close(self) -> None:
        await super().close()
        if own := self._service:
            self._service = None
            await asyncio.to_thread(own.stop)

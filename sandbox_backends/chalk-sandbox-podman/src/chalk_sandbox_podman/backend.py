"""Where Podman differs from Docker."""

import asyncio
import contextlib
import functools
import json
import re
import time
from collections.abc import Sequence
from typing import Any

from docker.errors import APIError, NotFound

from chalk.sdk import Identity, SandboxSpec, Unavailable
from chalk_sandbox_docker.backend import Docker
from chalk_sandbox_docker.builds import PROXIES
from chalk_sandbox_docker.engine import KILLED, SETTLE_S, Engine
from chalk_sandbox_docker.recipe import HEREDOC
from chalk_sandbox_podman import service

_RECORDS_OOM = (5,)
_READS_HEREDOCS = (4, 8)
_REMOVAL_S = 3
_RECENT_S = 600
_CONTROLLERS = {"Memory": "memory", "MemorySwap": "memory", "PidsLimit": "pids", "CpuQuota": "cpu"}


class PodmanEngine(Engine):
    name = "Podman"
    remedy = "Correct CONTAINER_HOST, or unset it and Chalk starts a service itself."
    builder_remedy = "That needs Podman 4.8 or newer. Upgrade, or use --backend docker."
    has_buildx = False

    @property
    def is_rootless(self) -> bool:
        return bool(self.info.get("Rootless"))

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.info["ServerVersion"])[:2]))

    @functools.cached_property
    def limits(self) -> set[str]:
        """Docker's API looks for cgroup v1's files even on v2, and ignores what an ordinary user may use."""
        if not self.is_rootless and self.info.get("CgroupVersion") != "2":
            return super().limits
        host = self._libpod("info").json()["host"]
        delegated = (host["cgroupControllers"] or ()) if host["cgroupVersion"] == "v2" else ()
        return {key for key, controller in _CONTROLLERS.items() if controller in delegated}

    @property
    def relies_on_this_kernel(self) -> bool:
        return self.version < _RECORDS_OOM and self.address.startswith("unix://")

    def builder_lacks(self, feature: str) -> bool:
        """Its builder sets the platform's variables, and fails on any flag that it does not know."""
        return feature == HEREDOC and self.version < _READS_HEREDOCS

    def adapt(self, config: dict[str, Any], spec: SandboxSpec) -> None:
        host = config["HostConfig"]
        # Only the container itself records an OOM kill, so it stays until Chalk or the janitor removes it.
        host["AutoRemove"] = False
        config["StopTimeout"] = 0
        # It passes on the service's proxy settings, which can hold a password.
        config["Env"] += [f"{name}=" for each in PROXIES for name in (each, each.upper())]
        # It spells a RAM disk's owner as U, and would fill the disk with what the image has there.
        host["Tmpfs"] = {path: f"{text.partition(',uid=')[0]},U,notmpcopyup" for path, text in host["Tmpfs"].items()}
        host["DeviceRequests"] = [
            {"Driver": "cdi", "DeviceIDs": [f"nvidia.com/gpu={gpu}" for gpu in request["DeviceIDs"]]}
            for request in host["DeviceRequests"]
        ]
        if self.is_rootless and spec.identity is Identity.TICKET:
            host["UsernsMode"] = "keep-id"  # or the user's uid inside would be a stranger to the user's files

    def remove(self, container: str) -> None:
        try:
            super().remove(container)
        except APIError:  # it fails to kill a container that has just exited
            super().remove(container)

    def ran_out_of_memory(self, container: str) -> bool:
        with contextlib.suppress(NotFound):
            if self.api.wait(container, timeout=SETTLE_S)["StatusCode"] != KILLED:
                return False
            time.sleep(_REMOVAL_S)  # `podman rm` kills too, and the container is then soon gone
            about = self.api.inspect_container(container)
            for_memory = about["State"]["OOMKilled"] or self.version < _RECORDS_OOM
            return for_memory and not self._was_ended_by_hand(about["Id"])
        return False

    def _was_ended_by_hand(self, container: str) -> bool:
        query = {
            "since": int(time.time()) - _RECENT_S,
            "stream": "false",
            "filters": json.dumps({"container": [container]}),
        }
        events = self._libpod("events", **query).text.splitlines()
        return any(json.loads(event)["Action"] in ("kill", "stop") for event in events)

    def _libpod(self, path: str, **query: object) -> Any:
        """Ask Podman's own API, for what Docker's leaves out."""
        answer = self.api.get(f"{self.api.base_url}/v4.0.0/libpod/{path}", params=query, timeout=self.api.timeout)
        answer.raise_for_status()
        return answer


class Podman(Docker):
    engine_type = PodmanEngine
    _service: service.ApiService | None = None

    def locate(self) -> tuple[str, Sequence[int]]:
        if address := service.find():
            return address, ()
        self._service = self._service or service.ApiService()
        return self._service.address, [self._service.lifeline]

    def _check(self, engine: Engine, spec: SandboxSpec) -> None:
        super()._check(engine, spec)
        assert isinstance(engine, PodmanEngine)
        if spec.quota.gpus and engine.version < (5, 4):  # it would drop the request, and run the job with none
            raise Unavailable("The job sets `gpus`, which needs Podman 5.4 or newer. Upgrade, or use --backend docker.")

    async def close(self) -> None:
        await super().close()
        if own := self._service:
            self._service = None
            await asyncio.to_thread(own.stop)

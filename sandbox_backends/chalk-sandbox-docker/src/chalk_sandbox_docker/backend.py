"""The backend: one container for each sandbox, with the proctor as its first process."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from chalk.sdk import (
    Backend,
    Box,
    ChalkError,
    Image,
    SandboxSpec,
    Settings,
    Unavailable,
    UsageError,
    layout,
    runtime,
    ticket_spec,
)
from chalk_sandbox_docker import container, gpus, images
from chalk_sandbox_docker.box import ContainerBox
from chalk_sandbox_docker.delivery import RuntimeDelivery
from chalk_sandbox_docker.engine import Engine
from chalk_sandbox_docker.janitor import Janitor, is_abandoned

_DISK_CHECK_S = 2
_SLOWEST_DISK_CHECK_S = 20
_FALLBACKS = {
    "Memory": "memory: no cgroup, so the proctor adds up what the sandbox holds, and enforces the limit",
    "PidsLimit": "pids: no cgroup, so the student's processes are limited (RLIMIT_NPROC)",
    "CpuQuota": "cpu: no cgroup, so no limit",
}


class Docker(Backend):
    gpus = True
    engine_type = Engine

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._engine: Engine | None = None
        self._connecting = asyncio.Lock()
        self._images: dict[object, dict[str, Any]] = {}
        self._boxes: dict[str, ContainerBox] = {}
        self._witness = runtime.OomWitness()
        self._watching: asyncio.Task[None] | None = None

    def locate(self) -> tuple[str | None, Sequence[int]]:
        """The engine's address, if not Docker's usual one, and descriptors that keep it running. It may block."""
        return None, ()

    async def connect(self) -> Engine:
        async with self._connecting:
            if self._engine is None:
                address, lifelines = await asyncio.to_thread(self.locate)
                engine = await asyncio.to_thread(self.engine_type, address)
                await engine.call(lambda: engine.limits)  # which fetches `info` too
                self._janitor = Janitor(engine, address, lifelines)
                engine.labels = container.labels_for(self.settings.project, self._janitor.owner)
                self.host_mounts = self.settings.host_mounts and engine.address.startswith("unix://")
                self.uses_this_machine = engine.address.startswith("unix://")
                self.memory_size = engine.info["MemTotal"]
                self._delivery = RuntimeDelivery(engine, self.settings, host_mounts=self.host_mounts)
                self._engine = engine
                self.platform = self._delivery.platform
        return self._engine

    async def check(self, spec: SandboxSpec) -> None:
        await asyncio.to_thread(self._check, await self.connect(), spec)

    async def prepare(self, spec: SandboxSpec) -> None:
        engine = await self.connect()
        self._images[spec.image, spec.dockerfile] = await engine.call(images.resolve, engine, spec, self.settings)
        await engine.call(self._delivery.runtime, spec.root_venv, spec.project)

    def _check(self, engine: Engine, spec: SandboxSpec) -> None:
        info = engine.info
        quota = spec.quota
        chosen = self.settings.oci_runtime
        if quota.declared_cpus > info["NCPU"]:
            raise Unavailable(f"The job needs {quota.cpus:g} CPUs, and {engine.name} has {info['NCPU']}. See --cpus.")
        if quota.declared_memory > max(info["MemTotal"], self.settings.memory_mb << 20):
            most = info["MemTotal"] >> 20
            raise Unavailable(f"The job needs more memory than {engine.name}'s {most} MiB. See --memory-mb.")
        if spec.dockerfile and not spec.image:
            images.check_builder(engine, spec.dockerfile, self.settings)
        if quota.gpus:
            gpus.available(quota.gpus)
        if chosen and chosen not in info["Runtimes"]:
            known = ", ".join(sorted(info["Runtimes"]))
            raise UsageError(
                f"{engine.name} has no OCI runtime {chosen!r}. Register it there, or choose from: {known}."
            )

    async def start(self, spec: SandboxSpec) -> Box:
        engine = await self.connect()
        original = self._images[spec.image, spec.dockerfile]
        image, mounts = await engine.call(self._delivery.image_and_mounts, spec, original["Id"])
        if spec.root_venv and not self.host_mounts:  # a RAM disk would cover the root venv in the image
            spec = dataclasses.replace(spec, ram_disks=tuple(d for d in spec.ram_disks if d.target != layout.PRIVATE))
        oci_runtime = self.settings.oci_runtime or engine.info["DefaultRuntime"]
        is_gvisor = engine.is_gvisor(oci_runtime)
        outer = spec
        if is_gvisor:
            outer = dataclasses.replace(spec, quota=spec.quota.around_gvisor())
        box = ContainerBox(engine, outer, self._boxes, self._witness)
        box.image_id = original["Id"]
        box.oci_runtime = oci_runtime
        if is_gvisor:  # Its proctor keeps the limit, and sees no record of the kernel's kills.
            box.limits_memory = False
        own_gpus = await gpus.reserve(spec.quota.gpus, box.held)
        owner = self._janitor.owner
        config = container.configure(spec, image, mounts, owner=owner, gpus=own_gpus)
        config["HostConfig"] |= container.limits_for(outer, engine.limits)
        config["Env"].append(images.config_variable(original))
        if self.settings.oci_runtime:
            config["HostConfig"]["Runtime"] = self.settings.oci_runtime
        engine.adapt(config, spec)
        await box.launch(config, self._janitor)
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch_disks(engine, self._janitor.owner))
        return box

    async def _watch_disks(self, engine: Engine, owner: str) -> None:
        """End each sandbox that writes too much outside its RAM disks. Few storage drivers have quotas."""
        took = 0.0
        while self._boxes:
            await asyncio.sleep(min(max(_DISK_CHECK_S, 10 * took), _SLOWEST_DISK_CHECK_S))
            started = time.monotonic()
            with contextlib.suppress(ChalkError):
                for listed in await engine.call(engine.containers, container.OWNER, owner, size=True):
                    if box := self._boxes.get(listed["Names"][0].lstrip("/")):
                        box.check_disk(listed.get("SizeRw", 0))
            took = time.monotonic() - started

    def image_of(self, spec: SandboxSpec) -> object:
        return self._images[spec.image, spec.dockerfile]["Id"]

    async def resolve_image(self, spec: SandboxSpec) -> Image:
        engine = await self.connect()
        return images.describe(engine, await engine.call(images.resolve, engine, spec, self.settings))

    async def probe(self) -> list[str]:
        engine = await self.connect()
        spec = ticket_spec("doctor", self.settings)
        self._check(engine, spec)
        image = spec.image or images.DEFAULT
        version = f"{engine.name} {engine.info['ServerVersion']}"
        if engine.is_rootless:
            version += ", rootless,"
        facts = [f"{version} at {engine.address}"]
        if await engine.call(engine.find_image, image):
            facts.append(f"the image {image} is here")
        elif spec.image:
            raise images.missing(engine, image)
        else:
            facts.append(f"the image {image} is not built yet: the first run builds it")
        origin = f"built for {self.platform}" if self.platform else "this machine's own"
        delivery = "mounted" if self.host_mounts else "added to the image"
        facts.append(f"Chalk's runtime is {origin}, and {delivery}")
        facts += [fact for limit, fact in _FALLBACKS.items() if limit not in engine.limits]
        if engine.info["Driver"] == "vfs":
            facts.append("the storage driver vfs copies the image for every run: use overlay")
        return facts

    async def cleanup(self, *, live: bool) -> list[str]:
        engine = await self.connect()
        project = self.settings.project
        found = await engine.call(engine.containers, container.REPO, project.name)
        found = [each for each in found if each["Labels"].get(container.PROJECT, str(project)) == str(project)]
        found = [each for each in found if live or is_abandoned(each)]
        await asyncio.gather(*(engine.call(engine.remove, each["Id"]) for each in found))
        return sorted(each["Names"][0].lstrip("/") for each in found)

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        if engine := self._engine:
            self._engine = self._watching = None
            engine.close()
            await asyncio.to_thread(self._janitor.dismiss, sweep=bool(self._boxes))

"""Starting a sandbox: one pod, with the proctor as its first process."""

import asyncio
import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from chalk.sdk import ChalkError, SandboxSpec, Settings, Unavailable, portable_packages, runtime, ticket_spec
from chalk_sandbox_kubernetes import capacity, images, interpreter, manifest, node_cache, sweeping
from chalk_sandbox_kubernetes.api import Api, ApiError, Json
from chalk_sandbox_kubernetes.box import PodBox
from chalk_sandbox_kubernetes.images import PodImage
from chalk_sandbox_kubernetes.node_cache import NodeCache, Part
from chalk_sandbox_kubernetes.pods import Cluster, DidNotStart, Pod


class Launcher:
    def __init__(self, settings: Settings, api: Api) -> None:
        self._settings = settings
        self._api = api
        self._cluster = Cluster(api)
        self._cache = NodeCache(settings)
        self._architecture = manifest.architecture_for(settings)
        self.platform = runtime.platform_to_build(self._architecture)
        self._is_gvisor = bool(re.search("gvisor|runsc", settings.kubernetes_runtime_class or ""))
        """It is a guess until a pod has told."""
        self._images: dict[tuple[str | None, Path | None], PodImage] = {}
        self._runtimes: dict[bool, list[Part]] = {}
        """By whether the sandbox has a root venv."""

    @classmethod
    async def connect(cls, settings: Settings) -> Self:
        api = await Api.connect(settings.kubernetes_context, settings.kubernetes_namespace)
        try:
            await api.list_pods(manifest.OWNER, limit="1")
        except BaseException as error:
            await api.close()
            if isinstance(error, ApiError):
                raise _with_remedy(error) from None
            raise
        return cls(settings, api)

    async def check(self, spec: SandboxSpec) -> None:
        """Ask the API server whether it would admit such a pod."""
        images.check(spec, self._settings)
        image = PodImage(spec.image or images.DEFAULT)
        kept = {"/.chalk": self._settings.kubernetes_node_cache}
        description = self._describe(spec, image, kept)
        try:
            manifest.check_unchanged(description, await self._api.create_pod(description, dryRun="All"))
        except ApiError as refusal:
            if not capacity.is_for_now(refusal):
                raise _with_remedy(refusal) from None

    def _describe(self, spec: SandboxSpec, image: PodImage, kept: Mapping[str, str]) -> Json:
        return manifest.sandbox_pod(spec, self._settings, self._cluster.owner, image, kept, is_gvisor=self._is_gvisor)

    async def prepare(self, spec: SandboxSpec) -> None:
        if (spec.image, spec.dockerfile) not in self._images or self._image_for(spec).config is None:
            self._images[spec.image, spec.dockerfile] = await images.resolve(spec, self._settings, self._architecture)
        if spec.root_venv not in self._runtimes:
            self._runtimes[spec.root_venv] = await self._runtime_for(spec)

    async def _runtime_for(self, spec: SandboxSpec) -> list[Part]:
        if self.platform:
            plain = ticket_spec("python", self._settings)
            python = await interpreter.copied_in_a_pod(self._cluster, self._settings, plain, self.platform)
        else:
            python = await asyncio.to_thread(runtime.interpreter)
        site = await asyncio.to_thread(portable_packages, spec.project, self.platform) if spec.root_venv else []
        return await asyncio.to_thread(node_cache.runtime_parts, python, site)

    def _image_for(self, spec: SandboxSpec) -> PodImage:
        return self._images[spec.image, spec.dockerfile]

    def image_of(self, spec: SandboxSpec) -> object:
        """An image that only the nodes know may change unseen, so what is built on it serves this command alone."""
        return self._image_for(spec).id or (spec.image, self._cluster.owner)

    async def start(self, spec: SandboxSpec) -> PodBox:
        has_room_for_gvisor = self._is_gvisor
        box = await self._start(spec)
        if box.is_gvisor and not has_room_for_gvisor:
            self._is_gvisor = True
            await box.remove()
            return await self._start(spec)
        return box

    async def _start(self, spec: SandboxSpec) -> PodBox:
        """Most pods find the runtime on their node, and are spared the second that an init container takes."""
        week = self._cache.this_week()
        parts = [*self._runtimes[spec.root_venv], *node_cache.shared_parts(spec.mounts)]
        describe = functools.partial(self._describe, spec, self._image_for(spec), self._cache.folders_of(parts, week))
        first = Pod(self._cluster, describe(), spec.run_id)
        with contextlib.suppress(DidNotStart):
            return await self._launch(first, spec, parts, fill=False)
        description = describe()
        self._cache.add_filler(description, parts, week, first.state.node)
        return await self._launch(Pod(self._cluster, description, spec.run_id), spec, parts, fill=True)

    async def _launch(self, pod: Pod, spec: SandboxSpec, parts: Sequence[Part], *, fill: bool) -> PodBox:
        try:
            await pod.create()
            if fill:
                await self._cache.fill(pod, parts)
            streams = await pod.attach(manifest.SANDBOX)
            box = PodBox(pod, spec, streams, mounted=[mount for part in parts for mount in part.mounts])
            await box.start_proctor(self._image_for(spec), [part.target for part in parts])
        except BaseException:
            await pod.remove()
            raise
        return box

    async def probe(self) -> list[str]:
        settings = self._settings
        await self.check(ticket_spec("doctor", settings))
        facts = [f"{self._api.address} admits Chalk's pods to the namespace {self._api.namespace}"]
        if self.platform:
            facts.append(f"Chalk's runtime is built for {self.platform}")
        facts.append(f"each node keeps Chalk's runtime in {settings.kubernetes_node_cache}")
        if settings.kubernetes_registry:
            facts.append(f"this machine's images are pushed to {settings.kubernetes_registry}")
        else:
            facts.append("kubernetes_registry is not set, so the nodes must have each image or be able to pull it")
        return facts

    async def cleanup(self, *, live: bool) -> list[str]:
        return await sweeping.remove_projects(self._api, self._settings.project, live=live)

    async def close(self) -> None:
        await self._cluster.close()


def _with_remedy(refusal: ChalkError) -> Unavailable:
    if "PodSecurity" in str(refusal):
        return Unavailable(f"{refusal}\nLabel the namespace with pod-security.kubernetes.io/enforce=privileged.")
    return Unavailable(f"{refusal}\ndocs/kubernetes.md gives the namespace and the Role that Chalk needs.")

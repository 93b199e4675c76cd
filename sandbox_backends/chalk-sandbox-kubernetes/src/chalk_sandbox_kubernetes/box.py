"""A sandbox's pod, once its container runs: the order that starts the proctor, and how the pod ended."""

import asyncio
import dataclasses
import json
import posixpath
import re
import secrets
from collections.abc import Collection

from chalk.sdk import Box, Ending, Identity, Mount, SandboxSpec, Unavailable, printable, runtime
from chalk_sandbox_kubernetes import manifest
from chalk_sandbox_kubernetes.attachment import Attachment
from chalk_sandbox_kubernetes.images import PodImage
from chalk_sandbox_kubernetes.in_pod.cipher import Cipher
from chalk_sandbox_kubernetes.in_pod.order import Order, Report
from chalk_sandbox_kubernetes.pods import DidNotStart, Pod

_RLIMIT_NPROC = 6  # This is Linux's number, which this machine's need not be.
_KILLED = 137
_REPORT_S = 120
_ENDING_S = 60
_PASSED_ITS_DISK_LIMIT = re.compile(r"exceeded its local ephemeral storage limit|exceeds the total limit of containers")


class PodBox(Box):
    def __init__(self, pod: Pod, spec: SandboxSpec, streams: Attachment, mounted: Collection[Mount]) -> None:
        self.reader = streams.reader
        self.writer = streams.writer
        self.mounted = mounted
        self.is_gvisor = False
        self._pod = pod
        self._spec = spec
        self._streams = streams
        self._key = secrets.token_bytes(32)

    async def start_proctor(self, image: PodImage, parts: Collection[str]) -> None:
        self.writer.write(json.dumps(dataclasses.asdict(self._order(image, parts))).encode() + b"\n")
        report = await self._read_report()
        if report.lacks_runtime:
            raise DidNotStart("The node lacks a part of Chalk's runtime.")
        if report.refusal:
            raise Unavailable(printable(report.refusal))
        self._streams.decode = Cipher(self._key)  # The proctor says nothing until it is asked.
        self.is_gvisor = report.is_gvisor
        self.oci_runtime = self._pod.state.pod["spec"].get("runtimeClassName")
        # That limit counts by user and user namespace, and only a task's sandbox has a namespace of its own.
        if not report.limits_processes and self._spec.identity is Identity.TASK:
            self.student_rlimits = {_RLIMIT_NPROC: self._spec.quota.processes}
        self.image_id = self._pod.state.containers()[manifest.SANDBOX].get("imageID", "").rpartition("@")[2] or None
        self._watching = asyncio.create_task(self._hang_up_when_gone())

    def _order(self, image: PodImage, parts: Collection[str]) -> Order:
        spec = self._spec
        uid, gid = runtime.user_for(spec.identity)
        is_ticket = spec.identity is Identity.TICKET
        return Order(
            identity=spec.identity,
            uid=uid,
            gid=gid,
            parts=list(parts),
            ram_disks=sorted((disk.target, disk.size, disk.mode) for disk in manifest.ram_disks_of(spec)),
            own_folders=self._landing_places() if is_ticket else [],
            accounts=runtime.account_lines(uid, gid, spec.home) if is_ticket else {},
            hosts=runtime.hosts_file(spec.hosts).source.read_text(encoding="utf-8"),
            processes=spec.quota.processes,
            variables=runtime.image_variables(image.config) if image.config is not None else {},
            not_the_images=list(manifest.VARIABLES),
            key=self._key.hex(),
        )

    def _landing_places(self) -> list[str]:
        """The folders that an unprivileged proctor must own, to receive the mounts over the channel."""
        sent = [mount for mount in self._spec.mounts if mount not in self.mounted]
        return [mount.target if mount.source.is_dir() else posixpath.dirname(mount.target) for mount in sent]

    async def _read_report(self) -> Report:
        try:
            return Report(**json.loads(await asyncio.wait_for(self.reader.readline(), _REPORT_S)))
        except (ValueError, TypeError, TimeoutError):
            said = printable(self._streams.errors.decode(errors="replace").strip()) or "It did not answer."
            raise DidNotStart(f"The pod {self._pod.name} did not start. {said}") from None

    async def _hang_up_when_gone(self) -> None:
        """The stream to a node that has vanished may never end."""
        await self._pod.state.gone.wait()
        self.writer.transport.abort()

    async def remove(self) -> Ending:
        self._watching.cancel()
        self.writer.transport.abort()
        try:
            if self._streams.hung_up:
                await self._pod.wait_for_end(_ENDING_S)
            return self._ending()
        finally:
            await self._pod.remove()

    def _ending(self) -> Ending:
        state = self._pod.state
        if state.status.get("reason") == "Evicted" and _PASSED_ITS_DISK_LIMIT.search(state.status.get("message", "")):
            return Ending(True, f"It wrote more than {self._spec.quota.disk >> 20} MiB outside its RAM disks.")
        interruption = self._pod.interruption()
        if interruption:
            return Ending(detail=interruption)
        # The reason alone says only that some process of the container was once killed for memory.
        ending = state.state_of(manifest.SANDBOX).get("terminated", {})
        if ending.get("reason") == "OOMKilled" and ending.get("exitCode") == _KILLED:
            return Ending(True, "It ran out of memory.")
        return Ending(detail=self._streams.errors.decode(errors="replace"))

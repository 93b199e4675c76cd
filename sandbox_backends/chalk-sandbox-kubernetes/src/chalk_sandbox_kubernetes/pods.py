"""One pod, from its creation to its removal, and what all of a command's pods share."""

import asyncio
import contextlib
import functools
import re
import secrets
import time

from chalk.sdk import ChalkError, Transient, Unavailable, printable, runtime
from chalk_sandbox_kubernetes import manifest, sweeping
from chalk_sandbox_kubernetes.api import Api, Json
from chalk_sandbox_kubernetes.attachment import Attachment
from chalk_sandbox_kubernetes.capacity import Capacity
from chalk_sandbox_kubernetes.watching import PodState, Watcher

_LOOK_EVERY_S = 5
_SLOW_START_S = 30
_STUCK_START_S = 180
_LONGEST_START_S = 1800  # A large image takes long to pull.
_REMOVAL_PATIENCE_S = 30
_BAD_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_BAD_CONTAINER = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_PULL_IS_THROTTLED = re.compile(r"QPS exceeded|too ?many ?requests", re.IGNORECASE)
_PULL_WILL_NEVER_WORK = re.compile(r"not found|denied|authoriz|forbidden|InvalidImageName|NeverPull", re.IGNORECASE)


class DidNotStart(Transient):
    """A container ended before it was ready."""


class Cluster:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.owner = secrets.token_hex(8)
        self.capacity = Capacity()
        self.watcher = Watcher(api, f"{manifest.OWNER}={self.owner}")
        self.janitor = runtime.Janitor(f"{sweeping.__name__}:sweeper", [api.context or "", api.namespace, self.owner])
        self.may_have_leftovers = False
        self._tidying = asyncio.create_task(sweeping.remove_long_finished(api))

    async def close(self) -> None:
        self._tidying.cancel()
        await asyncio.gather(self._tidying, self.watcher.close(), return_exceptions=True)
        await self.api.close()
        await asyncio.to_thread(self.janitor.dismiss, sweep=self.may_have_leftovers or bool(self.watcher.states))


class Pod:
    """Call `remove` whatever has happened to it."""

    def __init__(self, cluster: Cluster, description: Json, run: int) -> None:
        self.name: str = description["metadata"]["name"]
        self.state = PodState()
        self._cluster = cluster
        self._description = description
        self._run = run
        self._request: asyncio.Task[Json] | None = None
        self._attachments: list[Attachment] = []
        self._pull_was_throttled = False

    async def create(self) -> None:
        """Return once it has a node."""
        cluster = self._cluster
        cluster.watcher.states[self.name] = self.state
        made = await cluster.capacity.create(self._run, self._create)
        self.state.exists = True
        manifest.check_unchanged(self._description, made)
        with cluster.capacity.waiting(self._run):
            while not self.state.node:
                self._raise_if_ended()
                scheduling = self.state.condition("PodScheduled")
                if scheduling.get("status") == "False":
                    cluster.capacity.note_unscheduled(self._run, printable(scheduling.get("message", "")))
                await self.state.change(_LOOK_EVERY_S)

    async def _create(self) -> Json:
        """A request cannot be taken back, so one that is cancelled goes on, and `remove` waits for it."""

        async def request() -> Json:
            with self._cluster.janitor.creating():
                return await self._cluster.api.create_pod(self._description)

        self._request = asyncio.create_task(request())
        return await asyncio.shield(self._request)

    async def attach(self, container: str) -> Attachment:
        """Wait until this container runs, and attach to it."""
        started = time.monotonic()
        while "running" not in self.state.state_of(container):
            self._raise_if_ended()
            for status in self.state.containers().values():
                self._raise_if_refused(status)
            await self._explain_delay(time.monotonic() - started)
            await self.state.change(_LOOK_EVERY_S)
        attachment = Attachment(await self._cluster.api.attach(self.name, container))
        self._attachments.append(attachment)
        return attachment

    def _raise_if_ended(self) -> None:
        if self.interruption():
            raise Transient(self.interruption())
        for name in self.state.containers():
            ending = self.state.state_of(name).get("terminated")
            if ending and (ending["exitCode"] or self.state.has_ended):
                said = ending.get("message") or f"It exited with {ending['exitCode']}."
                raise DidNotStart(f"The container {name} of the pod {self.name} did not start. {printable(said)}")
        if self.state.has_ended:
            raise Transient(f"The pod {self.name} ended before it had started.")

    def interruption(self) -> str | None:
        """How the cluster has ended it, if it has."""
        status = self.state.status
        disruption = self.state.condition("DisruptionTarget")
        for source in (status, disruption if disruption.get("status") == "True" else {}):
            if source.get("reason"):
                return printable(f"Kubernetes ended the pod ({source['reason']}). {source.get('message', '')}")
        if self.state.gone.is_set() or self.state.pod.get("metadata", {}).get("deletionTimestamp"):
            return "The pod was deleted."
        return None

    def _raise_if_refused(self, status: Json) -> None:
        waiting = status.get("state", {}).get("waiting", {})
        reason = waiting.get("reason")
        why = printable(f"{reason}: {waiting.get('message', '')}")
        if reason in _BAD_CONTAINER:
            raise Transient(f"The node cannot make the container. {why}")
        if reason not in _BAD_IMAGE:
            return
        if _PULL_IS_THROTTLED.search(why) or (self._pull_was_throttled and reason == "ImagePullBackOff"):
            self._pull_was_throttled = True
            runtime.warn("Runs are waiting to pull an image: %s", why)
            return
        kind = Unavailable if _PULL_WILL_NEVER_WORK.search(why) else Transient
        raise kind(
            f"The cluster cannot pull the image {status['image']}. {why}\n"
            "Check the name and `kubernetes_pull_secrets`. An image of this machine's needs `kubernetes_registry`."
        )

    async def _explain_delay(self, seconds: float) -> None:
        """A node that cannot make a pod's network, volumes or runtime says so only in an event."""
        if seconds < _SLOW_START_S:
            return
        selector = f"involvedObject.name={self.name},type=Warning"
        warnings = (await self._cluster.api.call("GET", "events", fieldSelector=selector))["items"]
        troubles = [each for each in warnings if each.get("reason") in ("FailedCreatePodSandBox", "FailedMount")]
        has_sandbox = self.state.condition("PodReadyToStartContainers").get("status") == "True"
        if troubles and not has_sandbox:
            trouble = printable(troubles[-1].get("message", ""))
            runtime.warn("A pod is slow to start: %s", trouble)
            if seconds > _STUCK_START_S and troubles[-1].get("count", 1) > 1:
                raise Transient(f"The node {self.state.node} cannot start the pod: {trouble}")
        if seconds > _LONGEST_START_S:
            raise Transient(f"The pod {self.name} did not start within {_LONGEST_START_S} s.")

    async def wait_for_end(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.state.has_ended and time.monotonic() < deadline:
            await self.state.change(deadline - time.monotonic())

    async def remove(self) -> None:
        """Cancelling this does not stop the removal."""
        await asyncio.shield(self._removal)

    @functools.cached_property
    def _removal(self) -> asyncio.Task[None]:
        return asyncio.create_task(self._remove())

    async def _remove(self) -> None:
        cluster = self._cluster
        closing = asyncio.gather(*(attachment.close() for attachment in self._attachments))
        try:
            if self._request:
                with contextlib.suppress(ChalkError):
                    await self._request
                await cluster.api.delete_pod(self.name, _REMOVAL_PATIENCE_S)
        except ChalkError:
            cluster.may_have_leftovers = True  # The janitor tries once more at the end.
        finally:
            cluster.watcher.states.pop(self.name, None)
            if self.state.exists:
                cluster.capacity.release(self._run)
        await closing

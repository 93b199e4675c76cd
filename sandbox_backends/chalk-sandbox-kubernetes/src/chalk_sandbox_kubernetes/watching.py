"""The state of a command's pods, from one watch on all of them."""

import asyncio
import contextlib

from chalk.sdk import ChalkError, runtime
from chalk_sandbox_kubernetes.api import Api, Json

_PAUSE_S = 1


class PodState:
    """What was last heard of one pod."""

    def __init__(self) -> None:
        self.pod: Json = {}
        self.gone = asyncio.Event()
        self.exists = False
        """Whether its creation has been confirmed, so that a list without it means that it is gone."""
        self._changed = asyncio.Event()

    @property
    def status(self) -> Json:
        return self.pod.get("status") or {}

    @property
    def node(self) -> str | None:
        node: str | None = self.pod.get("spec", {}).get("nodeName")
        return node

    @property
    def has_ended(self) -> bool:
        return self.gone.is_set() or self.status.get("phase") in ("Succeeded", "Failed")

    def condition(self, kind: str) -> Json:
        return next((each for each in self.status.get("conditions", ()) if each["type"] == kind), {})

    def containers(self) -> dict[str, Json]:
        listed = [*self.status.get("initContainerStatuses", ()), *self.status.get("containerStatuses", ())]
        return {each["name"]: each for each in listed}

    def state_of(self, container: str) -> Json:
        """It has one of the keys `waiting`, `running` and `terminated`, or none yet."""
        state: Json = self.containers().get(container, {}).get("state", {})
        return state

    def update(self, pod: Json, *, is_gone: bool = False) -> None:
        self.pod = pod
        if is_gone:
            self.gone.set()
        self._changed.set()

    async def change(self, seconds: float) -> None:
        """Wait for news, or for so long."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)
        self._changed.clear()


class Watcher:
    def __init__(self, api: Api, selector: str) -> None:
        self.states: dict[str, PodState] = {}
        """By the pod's name. Add one before the pod is created."""
        self._api = api
        self._selector = selector
        self._watching = asyncio.create_task(self._watch())

    async def close(self) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])

    async def _watch(self) -> None:
        while True:
            try:
                await self._follow(await self._catch_up())
            except ChalkError as error:
                runtime.warn("Cannot watch the pods just now. %s", error)
            await asyncio.sleep(_PAUSE_S)

    async def _catch_up(self) -> str:
        """List the pods, and return the version to watch from."""
        expected = [name for name, state in self.states.items() if state.exists]
        listing = await self._api.list_pods(self._selector)
        found = {pod["metadata"]["name"]: pod for pod in listing["items"]}
        for name, state in self.states.items():
            if name in found:
                state.update(found[name])
            elif name in expected:
                state.update(state.pod, is_gone=True)
        return str(listing["metadata"]["resourceVersion"])

    async def _follow(self, version: str) -> None:
        async for event in self._api.watch_pods(self._selector, version):
            if event["type"] == "ERROR":
                return
            state = self.states.get(event["object"]["metadata"]["name"])
            if state:
                state.update(event["object"], is_gone=event["type"] == "DELETED")

"""Removing the pods that a killed command has left."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from chalk.sdk import ChalkError
from chalk_sandbox_kubernetes.api import Api, Json
from chalk_sandbox_kubernetes.manifest import OWNER, PROJECT, project_label

_FINISHED = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
_LONG_AGO = timedelta(minutes=10)  # Until then, a command may still want to learn how the pod ended.


def sweeper(context: str, namespace: str, owner: str) -> Callable[[], bool]:
    """This runs in the janitor."""

    async def remove_all() -> bool:
        return bool(await _remove(api, (await api.list_pods(f"{OWNER}={owner}"))["items"]))

    loop = asyncio.new_event_loop()
    api = loop.run_until_complete(Api.connect(context or None, namespace))
    return lambda: loop.run_until_complete(remove_all())


async def remove_projects(api: Api, project: Path, *, live: bool) -> list[str]:
    listing = await api.list_pods(f"{PROJECT}={project_label(project)}", fieldSelector="" if live else _FINISHED)
    return await _remove(api, listing["items"])


async def remove_long_finished(api: Api) -> None:
    """When a command's whole machine goes, so does its janitor. Its pods end, and stay listed."""
    with contextlib.suppress(ChalkError):
        listing = await api.list_pods(OWNER, fieldSelector=_FINISHED)
        await _remove(api, [pod for pod in listing["items"] if datetime.now(UTC) - _last_change(pod) > _LONG_AGO])


def _last_change(pod: Json) -> datetime:
    times = [condition.get("lastTransitionTime") for condition in pod["status"].get("conditions", ())]
    return datetime.fromisoformat(max(filter(None, [pod["metadata"]["creationTimestamp"], *times])))


async def _remove(api: Api, pods: list[Json]) -> list[str]:
    names = sorted(pod["metadata"]["name"] for pod in pods)
    await asyncio.gather(*map(api.delete_pod, names))
    return names

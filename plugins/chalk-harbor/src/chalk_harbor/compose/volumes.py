"""A container's volumes. Sandboxes share no files, so each may have only what a copy does as well."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

from chalk.sdk import Upload, UsageError
from chalk_harbor.compose import FILE
from chalk_harbor.compose.parsing import LOGS, Container
from chalk_harbor.compose.refusals import refusal
from chalk_harbor.config import MAIN
from chalk_harbor.folder import Folder

_Volume = Mapping[str, Any]


def check_volumes(folder: Folder, containers: Mapping[str, Container]) -> None:
    used = [(name, volume) for name, container in containers.items() for volume in container.get("volumes", ())]
    used = [(name, volume) for name, volume in used if not (name == MAIN and _is_harbors_own(volume))]
    for name, volume in used:
        if volume["type"] == "bind" and not folder.holds(Path(volume["source"])):
            raise UsageError(f"Compose's `volumes` would open this machine's {volume['source']} to {name} ({FILE}).")
    for (first, one), (second, other) in combinations(used, 2):
        if _are_shared(one, other):
            raise refusal(f"`volumes` through which {first} and {second} share {one['target']}")
    for name, volume in used:
        if volume["type"] not in ("bind", "volume") or volume.get("volume", {}).keys() & {"subpath", "nocopy"}:
            raise refusal(f"the kind of `volumes` that {name} has at {volume['target']}")
        if name == MAIN:
            raise refusal(f"Compose's `volumes`, in {MAIN}")


def _is_harbors_own(volume: _Volume) -> bool:
    return volume.get("source") == volume["target"] and volume["target"] in LOGS.values()


def _are_shared(one: _Volume, other: _Volume) -> bool:
    """Whether what is written to one could show in the other."""
    if not (one.get("source") and other.get("source")) or (one.get("read_only") and other.get("read_only")):
        return False
    first = Path(one["source"])
    second = Path(other["source"])
    return first.is_relative_to(second) or second.is_relative_to(first)


def files_of(container: Container) -> list[Upload]:
    """A folder comes before what is mounted inside it."""
    binds = (volume for volume in container.get("volumes", ()) if volume["type"] == "bind")
    uploads = [Upload(Path(bind["source"]), bind["target"]) for bind in binds]
    return sorted((upload for upload in uploads if upload.source.exists()), key=lambda upload: upload.target)


def folders_of(container: Container) -> list[str]:
    """A volume starts with what the image has in its place, and Docker makes a folder for a source that is missing."""
    copied = {upload.target for upload in files_of(container)}
    return [volume["target"] for volume in container.get("volumes", ()) if volume["target"] not in copied]

"""Chalk's runtime on the nodes. Each keeps it in a folder, which pods mount read-only.

A pod that finds a part missing is started again with an init container, which asks for the parts over its own attach
stream. That container runs the helper image, as a task's own image could put anything in the folder.
"""

import asyncio
import collections
import compileall
import hashlib
import shutil
import sys
import tarfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chalk.sdk import Mount, Settings, Transient, cache_dir, cached, fingerprint, layout, printable, runtime
from chalk_sandbox_kubernetes import in_pod, manifest
from chalk_sandbox_kubernetes.api import Json
from chalk_sandbox_kubernetes.attachment import Attachment
from chalk_sandbox_kubernetes.images import PodImage
from chalk_sandbox_kubernetes.pods import Pod

_FILLER = "runtime"
_SCRIPT = Path(__file__).with_name("fill.sh")
_WEEK_S = 7 * 24 * 3600
_PIECE = 1 << 20
_SILENCE_S = 300


@dataclass(frozen=True)
class Part:
    """One folder of the runtime."""

    target: str
    mounts: tuple[Mount, ...]
    key: str

    @classmethod
    def of(cls, target: str, mounts: Sequence[Mount]) -> "Part":
        """It blocks."""
        key = hashlib.sha256(repr(runtime.version_of(mounts)).encode()).hexdigest()[:32]
        return cls(target, tuple(mounts), key)

    def archive(self) -> Path:
        """It blocks."""

        def build(folder: Path) -> None:
            with tarfile.open(folder / "part.tar.gz", "w:gz", compresslevel=1) as archive:
                runtime.pack(archive, self.mounts, self.target)

        return cached("packed", self.key, build) / "part.tar.gz"


def runtime_parts(python: Path, site: Sequence[runtime.Source]) -> list[Part]:
    """It blocks."""
    mounts = [*runtime.mounts_for(python, site), Mount(_starter(), f"{layout.BASE}/{__package__}")]
    parts = []
    for target in (layout.PYTHON_HOME, layout.BASE, layout.SITE):
        inside = [mount for mount in mounts if Path(mount.target).is_relative_to(target)]
        if inside:
            parts.append(Part.of(target, inside))
    return parts


def shared_parts(mounts: Sequence[Mount]) -> list[Part]:
    """Chalk's own folders among a sandbox's mounts, such as venvs. A project's code holds answers, and stays off."""
    own = [mount for mount in mounts if mount.target.startswith("/.chalk/") and mount.target != layout.CODE]
    unchanging = [mount for mount in own if mount.source.is_relative_to(cache_dir()) and mount.source.is_dir()]
    return [Part.of(mount.target, [mount]) for mount in unchanging if any(mount.source.iterdir())]


def _starter() -> Path:
    """The part of this package that runs in the pod, compiled."""

    def build(folder: Path) -> None:
        shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "__init__.py").touch()
        compileall.compile_dir(folder, ddir=f"{layout.BASE}/{__package__}", quiet=2)

    source = Path(in_pod.__file__).parent
    return cached("pod", (sys.version, fingerprint(source.glob("*.py"))), build)


class NodeCache:
    def __init__(self, settings: Settings) -> None:
        self._top = settings.kubernetes_node_cache.rstrip("/")
        self._helper = PodImage(settings.kubernetes_helper_image)
        self._filling: dict[str | None, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    @staticmethod
    def this_week() -> int:
        """Each week has a folder of its own, so a node can remove old ones without knowing what is in use."""
        return int(time.time() // _WEEK_S)

    def folders_of(self, parts: Sequence[Part], week: int) -> dict[str, str]:
        return {part.target: f"{self._top}/{week}/{part.key}" for part in parts}

    def add_filler(self, pod: Json, parts: Sequence[Part], week: int, node: str | None) -> None:
        """Give a pod the init container, and have it prefer the node that lacked a part."""
        command = ["sh", "-c", _SCRIPT.read_text(encoding="utf-8"), "fill", str(week), *(part.key for part in parts)]
        resources = pod["spec"]["containers"][0]["resources"]
        filler = manifest.container_of(_FILLER, self._helper, command, resources)
        manifest.add_volume(pod, filler, "/cache", manifest.node_folder(self._top))
        pod["spec"]["initContainers"] = [filler]
        if node:
            is_that_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            preferences = [{"weight": 100, "preference": is_that_node}]
            pod["spec"]["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}}

    async def fill(self, pod: Pod, parts: Sequence[Part]) -> None:
        """Send what the pod's node lacks. Its pods take turns, so only the first is sent anything."""
        filler = await pod.attach(_FILLER)
        async with self._filling[pod.state.node]:
            try:
                await _answer(filler, {part.key: part for part in parts})
            except (OSError, KeyError):
                said = printable(filler.errors.decode(errors="replace").strip()) or "Its stream ended."
                raise Transient(f"The node {pod.state.node} could not store Chalk's runtime. {said}") from None


async def _answer(filler: Attachment, parts: dict[str, Part]) -> None:
    """The other side of `fill.sh`."""

    async def exchange(line: str) -> str:
        filler.writer.write(f"{line}\n".encode())
        answer = await asyncio.wait_for(filler.reader.readline(), _SILENCE_S)
        return answer.decode(errors="replace").strip()

    wanted = await exchange("start")
    while wanted != "done":
        archive = await asyncio.to_thread(parts[wanted].archive)
        if await exchange(str(archive.stat().st_size)) != "send":
            raise ConnectionResetError
        await _send_file(filler, archive)
        if await filler.reader.readline() != b"unpacked\n":
            raise ConnectionResetError
        wanted = await exchange("keep")


async def _send_file(filler: Attachment, path: Path) -> None:
    with open(path, "rb") as file:
        while piece := file.read(_PIECE):
            filler.writer.write(piece)
            await filler.writer.drain()

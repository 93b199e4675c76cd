"""An interpreter for nodes that cannot run this machine's, as when Chalk runs on macOS. A pod copies its own."""

import asyncio
import dataclasses
import io
from pathlib import Path

from chalk.cli import note
from chalk.sdk import Fault, SandboxSpec, Settings, cached_async, printable, runtime
from chalk_sandbox_kubernetes import images, manifest
from chalk_sandbox_kubernetes.pods import Cluster, Pod

# What is printed before Chalk attaches is lost, and so is what is still under way when the container ends.
_SCRIPT = """
set -e
timeout 600 head -n 1 >/dev/null
python3 -c "$0" /tmp/gathered "$1"
tar -czf /tmp/gathered.tar.gz -C /tmp gathered
wc -c </tmp/gathered.tar.gz
cat /tmp/gathered.tar.gz -
"""


async def copied_in_a_pod(cluster: Cluster, settings: Settings, spec: SandboxSpec, platform: str) -> Path:
    async def build(folder: Path) -> None:
        note(f"Building Chalk's runtime from {runtime.PYTHON_IMAGE}.")
        pythons = dataclasses.replace(spec, image=runtime.PYTHON_IMAGE, dockerfile=None)
        image = await images.resolve(pythons, settings, manifest.architecture_for(settings))
        container = manifest.container_of("python", image, command, manifest.resources_for(spec, settings))
        pod = Pod(cluster, manifest.bare_pod(settings, cluster.owner, "python", container), run=0)
        try:
            archive = await _fetch(pod)
        finally:
            await pod.remove()
        await asyncio.to_thread(_unpack, archive, folder)

    command = ["sh", "-c", _SCRIPT, runtime.COPY_PYTHON.read_text(encoding="utf-8"), runtime.LAUNCH]
    return await cached_async("python", (platform, runtime.PYTHON_IMAGE, command), build)


async def _fetch(pod: Pod) -> bytes:
    await pod.create()
    streams = await pod.attach("python")
    streams.writer.write(b"start\n")
    try:
        return await streams.reader.readexactly(int(await streams.reader.readline()))
    except (ValueError, EOFError):
        said = printable(streams.errors.decode(errors="replace"))
        raise Fault(f"Python could not be copied out of {runtime.PYTHON_IMAGE}. {said}") from None


def _unpack(archive: bytes, folder: Path) -> None:
    runtime.unpack_python(io.BytesIO(archive), folder)

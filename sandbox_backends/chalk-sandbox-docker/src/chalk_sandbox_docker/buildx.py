"""Building with BuildKit, which only Docker's own command can reach. Everything here blocks."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from chalk_sandbox_docker import builds
from chalk_sandbox_docker.context import Context
from chalk_sandbox_docker.engine import Engine

_NETWORKS = (None, "default", "host", "none")
_POLL_S = 0.2


def can_build(engine: Engine, network: str | None) -> bool:
    """BuildKit cannot join a network that the user has made."""
    return network in _NETWORKS and engine.has_buildx


def build(engine: Engine, tag: str, context: Context, network: str | None) -> None:
    if network is None and not engine.api.networks(names=["bridge"]):
        network = "none"  # On an engine with no bridge, BuildKit would fail every RUN.
    # The builder that is named after the context is the engine's own, and no other sees the engine's images.
    command = ["docker", "buildx", "build", f"--builder={engine.context}", "--load", "--progress=plain"]
    command += [f"--tag={tag}", f"--network={network or 'default'}"]
    command += [f"--build-arg={name}" for name in builds.proxy_variables()]
    with tempfile.TemporaryDirectory(prefix="chalk-build-") as scratch:
        dockerfile = Path(scratch, "Dockerfile")
        dockerfile.write_text(context.recipe.text, encoding="utf-8", errors="surrogateescape")
        # The copy holds only what may be seen, so no ignore file in it must apply again.
        Path(scratch, "Dockerfile.dockerignore").write_text("# Nothing.\n", encoding="utf-8")
        folder = Path(scratch, "context")
        folder.mkdir()
        context.copy_to(folder)
        _run(engine, [*command, f"--file={dockerfile}", str(folder)], about=str(context.dockerfile))


def _run(engine: Engine, command: list[str], about: str) -> None:
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
    ) as process:
        printed = None
        while printed is None:
            if engine.is_closed:
                os.killpg(process.pid, signal.SIGKILL)  # The engine cancels a build whose client is gone.
                raise builds.interrupted(about)
            with contextlib.suppress(subprocess.TimeoutExpired):
                printed = process.communicate(timeout=_POLL_S)[0]
    if process.returncode:
        lines = printed.decode(errors="replace").strip().splitlines() or ["`docker buildx` gave no reason."]
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
        raise builds.failed(engine, about, (errors or lines)[-1], lines)

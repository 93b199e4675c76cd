"""Building images. Everything here blocks."""

import collections
import fcntl
import hashlib
import io
import os
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chalk.sdk import Fault, cache_dir
from chalk_sandbox_docker.engine import Engine, error_in

Fill = Callable[[tarfile.TarFile], object]
"""Writes a build's context, its `Dockerfile` included."""

PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy")
_LINES_SHOWN = 30
_LONGEST_LINE = 500


def tag_for(kind: str, key: object) -> str:
    return f"chalk-{kind}:{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"


def add_text(archive: tarfile.TarFile, name: str, text: str) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(data := text.encode(errors="surrogateescape"))
    archive.addfile(entry, io.BytesIO(data))


def once(engine: Engine, tag: str, make: Callable[[], object]) -> dict[str, Any]:
    """The image `tag`, which `make` builds if the engine lacks it. Of many who ask at once, one builds."""
    if image := engine.find_image(tag):
        return image
    cache_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(cache_dir() / f"{tag_for('lock', (engine.name, tag))}.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not engine.find_image(tag):
            make()
    return dict(engine.api.inspect_image(tag))


def proxy_variables() -> dict[str, str]:
    """Engines pass these to a build's commands, and keep them out of the image."""
    return {name: value for name, value in os.environ.items() if name.lower() in PROXIES}


def failed(engine: Engine, about: str, reason: str, printed: Sequence[str]) -> Fault:
    last_lines = [line[-_LONGEST_LINE:] for line in list(printed)[-_LINES_SHOWN:]]
    return Fault("\n".join([f"{engine.name} could not build {about}: {reason.strip()}", *last_lines]))


def interrupted(about: str) -> Fault:
    return Fault(f"The build of {about} was interrupted.")


def build(
    engine: Engine,
    tag: str,
    fill: Fill,
    *,
    about: str,
    network: str | None,
    arguments: Mapping[str, str] = {},
    show: Callable[[str], object] = lambda _: None,
    **options: object,
) -> None:
    """Build through the engine's API: with Docker's old builder, or with Podman's own."""
    printed: collections.deque[str] = collections.deque(maxlen=_LINES_SHOWN)
    with tempfile.TemporaryFile() as context:
        with tarfile.open(fileobj=context, mode="w") as archive:
            fill(archive)
        context.seek(0)
        options |= {"tag": tag, "network_mode": network, "buildargs": {**proxy_variables(), **arguments}}
        for event in engine.api.build(
            fileobj=context, custom_context=True, rm=True, forcerm=True, decode=True, **options
        ):
            if error := error_in(event):
                raise failed(engine, about, error, printed)
            if line := event.get("stream", "").rstrip():
                printed.append(line)
                show(line)
            if engine.is_closed:  # dropping the connection cancels the build
                raise interrupted(about)

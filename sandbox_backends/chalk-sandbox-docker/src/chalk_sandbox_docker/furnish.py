"""How Chalk's runtime gets into a container whose image has no Python. Everything here blocks.

The runtime is lent from this machine if the container can run it, and built otherwise. Either way it is
mounted, or with no host mounts added to the image.
"""

import functools
import json
import os
import platform
import posixpath
import shlex
import sys
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chalk.cli import note
from chalk.sdk import Identity, Mount, SandboxSpec, Settings, cache_dir, cached, fingerprint, layout, runtime
from chalk_sandbox_docker import builds, portable
from chalk_sandbox_docker.context import as_roots
from chalk_sandbox_docker.engine import Engine

PYTHON_IMAGE = f"python:3.{sys.version_info.minor}-slim-bookworm"
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def _machine(about: Mapping[str, Any]) -> str:
    """An engine's or an image's processor, as `uname` spells it."""
    return _MACHINES.get(name := str(about["Architecture"]), name)


def platform_for(engine: Engine, settings: Settings) -> str | None:
    """What the runtime must be built for, as uv names it, or None if this machine's can be lent."""
    machine = _machine(engine.info)
    lends = runtime.can_lend() and machine == platform.machine() and not settings.build_runtime
    return None if lends else f"{machine}-manylinux_2_36"  # the C library of PYTHON_IMAGE


class Furnisher:
    def __init__(self, engine: Engine, settings: Settings, *, host_mounts: bool) -> None:
        self._engine, self._host_mounts = engine, host_mounts
        self.platform = platform_for(engine, settings)
        self.runtime = functools.cache(self._runtime)
        self._derive = functools.cache(self._derive_anew)

    def furnish(self, spec: SandboxSpec, image: str) -> tuple[str, Sequence[Mount]]:
        """The image to start and what to mount in it."""
        mounts = self.runtime(spec.root_venv, spec.project)
        user = runtime.user_for(spec.identity)
        if not self._host_mounts:
            image = self._derive(image, user, spec.home, mounts, _landing_places(spec))
            return image, ()
        if spec.identity is Identity.TICKET:
            image = self._derive(image, user, spec.home, (), ())
        # A student that is root may edit /etc/hosts, so it gets the engine's own.
        extra = [] if spec.identity is Identity.ROOT else [runtime.hosts_file()]
        return image, list({mount.target: mount for mount in (*extra, *mounts, *spec.mounts)}.values())

    def _runtime(self, root_venv: bool, project: Path) -> tuple[Mount, ...]:
        if self._host_mounts and not self.platform:
            return runtime.lend(root_venv=root_venv)
        python = self._built_interpreter() if self.platform else runtime.interpreter()
        return runtime.mounts_for(python, portable.packages(project, self.platform) if root_venv else [])

    def _built_interpreter(self) -> Path:
        """The interpreter of Python's own image, gathered there as this machine's is gathered here."""
        engine, command = self._engine, ["python3", "/gather.py", "/gathered", runtime.LAUNCH]

        def fill(archive: tarfile.TarFile) -> None:
            archive.add(runtime.COPY_PYTHON, "gather.py")
            builds.add_text(
                archive, "Dockerfile", f"FROM {PYTHON_IMAGE}\nCOPY gather.py /\nRUN {json.dumps(command)}\n"
            )

        def build(folder: Path) -> None:
            note(f"Building Chalk's runtime from {PYTHON_IMAGE}.")
            builds.build(engine, tag := builds.tag_for("python", key), fill, about="Chalk's runtime", network="none")
            with engine.unstarted(tag) as container, tempfile.TemporaryFile() as file:
                file.writelines(engine.api.get_archive(container, "/gathered")[0])
                file.seek(0)
                with tarfile.open(fileobj=file) as archive:
                    archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in 3.11.4
                    archive.extractall(folder.parent)
            (folder.parent / "gathered").replace(folder)

        key = (self.platform, PYTHON_IMAGE, runtime.COPY_PYTHON.read_bytes(), command)
        return cached("python", key, build)

    def _derive_anew(
        self, image: str, user: tuple[int, int], home: str, baked: tuple[Mount, ...], owned: tuple[str, ...]
    ) -> str:
        """`image` with `baked` in it, and for an unprivileged user an account and the folders in `owned`."""
        (uid, gid), steps = user, [f"FROM {image}", "USER 0"]
        if baked:
            steps.append("ADD runtime.tar /")
        if uid:
            script = [
                f'rest=$(cat {file}); printf "%s%s\\n" {shlex.quote(line)} "$rest" >{file}'
                for file, line in runtime.account_lines(uid, gid, home).items()
            ]
            script += [f"mkdir -p {folder} && chown {uid}:{gid} {folder} || exit" for folder in map(shlex.quote, owned)]
            steps.append(f"RUN {json.dumps(['/bin/sh', '-c', '; '.join(script)], ensure_ascii=False)}")

        def fill(archive: tarfile.TarFile) -> None:
            builds.add_text(archive, "Dockerfile", "\n".join(steps))
            with tempfile.NamedTemporaryFile() as file:
                _pack(baked, user, file.name)
                archive.add(file.name, "runtime.tar")

        # A folder in the cache is named for its content.
        sources = [mount.source for mount in baked if not mount.source.is_relative_to(cache_dir())]
        files = [path for each in sources for path in (each, *each.rglob("*")) if path.is_file()]
        key = (steps, baked, fingerprint(path for path in files if path.suffix != ".pyc"))
        tag = builds.tag_for("runtime", key)

        def make() -> None:
            # With containerd's image store, a build looks only for the engine's own platform unless it is told.
            base = self._engine.api.inspect_image(image)
            foreign = f"linux/{base['Architecture']}" if _machine(base) != _machine(self._engine.info) else None
            builds.build(self._engine, tag, fill, about="Chalk's layer", network="none", platform=foreign)

        return str(builds.once(self._engine, tag, make)["Id"])


def _landing_places(spec: SandboxSpec) -> tuple[str, ...]:
    """The folders that an unprivileged proctor must own, to receive the mounts over the channel."""
    if spec.identity is not Identity.TICKET:
        return ()
    folders = {each.target if each.source.is_dir() else posixpath.dirname(each.target) for each in spec.mounts}
    disks = tuple(f"{disk.target}/" for disk in spec.ram_disks)
    return tuple(sorted(folder for folder in folders if not f"{folder}/".startswith(disks)))


def _pack(mounts: Sequence[Mount], user: tuple[int, int], file: str) -> None:
    def readable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        entry.mtime = int(entry.mtime)  # as bytecode records it
        return as_roots(entry)

    private = tarfile.TarInfo(layout.PRIVATE.lstrip("/"))
    private.type, private.mode, (private.uid, private.gid) = tarfile.DIRTYPE, 0o700, user
    with tarfile.open(file, "w") as archive:
        archive.addfile(private)
        for mount in mounts:
            archive.add(os.path.realpath(mount.source), mount.target, filter=readable)

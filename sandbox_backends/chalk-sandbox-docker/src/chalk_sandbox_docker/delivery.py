"""How Chalk's runtime gets into a container whose image has no Python. Everything here blocks.

The runtime is this machine's own if the container can run it, and built otherwise. Either way it is
mounted, or with no host mounts added to the image.
"""

import functools
import json
import posixpath
import shlex
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from chalk.cli import note
from chalk.sdk import Identity, Mount, SandboxSpec, Settings, cached, layout, portable_packages, runtime
from chalk_sandbox_docker import builds
from chalk_sandbox_docker.engine import Engine


def platform_for(engine: Engine, settings: Settings) -> str | None:
    """What the runtime must be built for, as uv names it, or None if this machine's will do."""
    return runtime.platform_to_build(engine.info["Architecture"], always=settings.build_runtime)


class RuntimeDelivery:
    def __init__(self, engine: Engine, settings: Settings, *, host_mounts: bool) -> None:
        self._engine = engine
        self._host_mounts = host_mounts
        self.platform = platform_for(engine, settings)
        self.runtime = functools.cache(self._runtime)
        self._derive = functools.cache(self._derive_anew)

    def image_and_mounts(self, spec: SandboxSpec, image: str) -> tuple[str, Sequence[Mount]]:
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
        return runtime.mounts_for(python, portable_packages(project, self.platform) if root_venv else [])

    def _built_interpreter(self) -> Path:
        """The interpreter of Python's own image, gathered there as this machine's is gathered here."""
        engine = self._engine
        command = ["python3", "/gather.py", "/gathered", runtime.LAUNCH]

        def fill(archive: tarfile.TarFile) -> None:
            archive.add(runtime.COPY_PYTHON, "gather.py")
            builds.add_text(
                archive, "Dockerfile", f"FROM {runtime.PYTHON_IMAGE}\nCOPY gather.py /\nRUN {json.dumps(command)}\n"
            )

        def build(folder: Path) -> None:
            note(f"Building Chalk's runtime from {runtime.PYTHON_IMAGE}.")
            tag = builds.tag_for("python", key)
            builds.build(engine, tag, fill, about="Chalk's runtime", network="none")
            with engine.unstarted(tag) as container, tempfile.TemporaryFile() as file:
                file.writelines(engine.api.get_archive(container, "/gathered")[0])
                file.seek(0)
                runtime.unpack_python(file, folder)

        key = (self.platform, runtime.PYTHON_IMAGE, runtime.COPY_PYTHON.read_bytes(), command)
        return cached("python", key, build)

    def _derive_anew(
        self, image: str, user: tuple[int, int], home: str, baked: tuple[Mount, ...], owned: tuple[str, ...]
    ) -> str:
        """`image` with `baked` in it, and for an unprivileged user an account and the folders in `owned`."""
        uid, gid = user
        steps = [f"FROM {image}", "USER 0"]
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

        tag = builds.tag_for("runtime", (steps, runtime.version_of(baked)))

        def make() -> None:
            # With containerd's image store, a build looks only for the engine's own platform unless it is told.
            base = self._engine.api.inspect_image(image)
            foreign = None
            if runtime.machine_name(base["Architecture"]) != runtime.machine_name(self._engine.info["Architecture"]):
                foreign = f"linux/{base['Architecture']}"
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
    private = tarfile.TarInfo(layout.PRIVATE.lstrip("/"))
    private.type = tarfile.DIRTYPE
    private.mode = 0o700
    private.uid, private.gid = user
    with tarfile.open(file, "w") as archive:
        archive.addfile(private)
        runtime.pack(archive, mounts)

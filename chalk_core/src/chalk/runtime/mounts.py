"""Chalk's own runtime, bind-mounted into a sandbox so that the image needs no Python."""

import compileall
import functools
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from chalk.entry_points import plugin_entry_points
from chalk.protocol import layout
from chalk.protocol.accounts import OWN_HOSTS, host_lines
from chalk.protocol.errors import Unavailable
from chalk.runtime.cache import cached, fingerprint
from chalk.runtime.venvs import package_sites, site_folders

_PACKAGE = Path(__file__).parents[1]
_BASE = ("__init__.py", "subprocess.py", "author", "proctor", "protocol")


@dataclass(frozen=True)
class Mount:
    """A file or folder of the host, read-only in the sandbox."""

    source: Path
    target: str


Source = tuple[Path, str]
"""A file or folder, and its name in a folder on `sys.path`, or no name if it is such a folder itself."""

LENT_PYTHON = (
    f"{layout.PYTHON_HOME}/libs/loader",
    *("--library-path", f"{layout.PYTHON_HOME}/libs"),
    *("--argv0", layout.PYTHON),
    f"{layout.PYTHON_HOME}/bin/interpreter",
)
"""Starts the mounted interpreter, whatever C library the image has."""

COPY_PYTHON = Path(__file__).with_name("copy_python.py")
"""A script that copies the Python that runs it. Its arguments are the folder to fill, and `LAUNCH`."""
# The launcher passes on its own name, so that the interpreter finds its venv.
LAUNCH = " ".join(LENT_PYTHON).replace(f"--argv0 {layout.PYTHON}", '--argv0 "$0"')

PYTHON_IMAGE = f"python:3.{sys.version_info.minor}-slim-bookworm"
"""Where to run `COPY_PYTHON`, for a sandbox in which this machine's interpreter would not run."""
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def machine_name(architecture: str) -> str:
    """A processor as Linux's `uname` spells it, from that name or from the one that images use."""
    return _MACHINES.get(architecture, architecture)


def platform_to_build(architecture: str, *, always: bool = False) -> str | None:
    """What the runtime for this processor must be built for, as uv names it, or None if this machine's will do."""
    machine = machine_name(architecture)
    if can_mount_own_python() and machine == platform.machine() and not always:
        return None
    return f"{machine}-manylinux_2_36"  # This is the C library of PYTHON_IMAGE.


def unpack_python(archive: IO[bytes], folder: Path) -> None:
    """Fill the draft `folder` of the cache from a tar file of `gathered`, a folder that `COPY_PYTHON` filled."""
    import tarfile

    with tarfile.open(fileobj=archive) as opened:
        opened.extraction_filter = getattr(tarfile, "data_filter", None)  # It is new in 3.11.4.
        opened.extractall(folder.parent)
    (folder.parent / "gathered").replace(folder)


def image_variables(config: Mapping[str, object]) -> dict[str, str]:
    """What tells the proctor how the image would have started. `config` is the image's own, as OCI defines it."""
    facts = {key: config.get(key) for key in ("User", "WorkingDir", "Entrypoint", "Cmd", "Healthcheck", "Env")}
    return {"CHALK_IMAGE_CONFIG": json.dumps(facts)}


def python_arguments(entry: str = "chalk.proctor:main") -> list[str]:
    """The arguments with which the runtime's interpreter calls `entry`, with the root venv if it is there."""
    module, function = entry.split(":")
    # The proctor turns the collector on again once it is imported.
    code = (
        f"import gc, os, sys; gc.disable(); sys.path.insert(0, {layout.BASE!r}); site = {layout.SITE!r}; "
        "sys.path += [f'{site}/{n}' for n in sorted(os.listdir(site))] if os.path.isdir(site) else []; "
        f"from {module} import {function}; {function}()"
    )
    return ["-I", "-S", "-B", "-X", "utf8", "-c", code]


def user_for(identity: layout.Identity) -> tuple[int, int]:
    """The uid and gid that the proctor runs as."""
    if identity is not layout.Identity.TICKET:
        return 0, 0
    return (os.getuid(), os.getgid()) if os.getuid() else (layout.STUDENT_ID, layout.STUDENT_ID)


def lend(*, root_venv: bool) -> tuple[Mount, ...]:
    """The runtime, as read-only mounts from this machine. The first call may take a second."""
    return mounts_for(interpreter(), packages() if root_venv else [])


def mounts_for(python: Path, site: Sequence[Source]) -> tuple[Mount, ...]:
    """The runtime of a copied `python`, with a root venv made of `site`."""
    numbered = (Mount(path, f"{layout.SITE}/{n:03}/{name}".rstrip("/")) for n, (path, name) in enumerate(site))
    return (Mount(python, layout.PYTHON_HOME), Mount(_base(), layout.BASE), *numbered)


def hosts_file(hosts: Sequence[tuple[str, str]] = ()) -> Mount:
    """An `/etc/hosts` with the sandbox's own names and these."""
    text = OWN_HOSTS + host_lines(hosts)
    folder = cached("hosts", text, lambda folder: (folder / "hosts").write_text(text, encoding="utf-8"))
    return Mount(folder / "hosts", layout.HOSTS)


def _base() -> Path:
    """The part of Chalk that the proctor needs, compiled."""

    def build(folder: Path) -> None:
        for path in files:
            target = folder / "chalk" / path.relative_to(_PACKAGE)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target)
        compileall.compile_dir(folder, ddir=layout.BASE, quiet=2)

    files = [path for part in _BASE for path in ([*(_PACKAGE / part).rglob("*.py")] or [_PACKAGE / part])]
    return cached("base", (sys.version, fingerprint(files)), build)


def can_mount_own_python() -> bool:
    """Whether this machine's interpreter would run in a sandbox. The loader's `--argv0` came with glibc 2.33."""
    library, version = platform.libc_ver() if sys.platform == "linux" else ("", "")
    return library == "glibc" and [int(part) for part in version.split(".")[:2]] >= [2, 33]


def interpreter() -> Path:
    """This interpreter and its standard library, with the loader and every library that they link."""
    if not can_mount_own_python():
        raise Unavailable("It needs Linux with glibc 2.33 or newer, to mount this Python. Use a container backend.")

    def build(folder: Path) -> None:
        from chalk.runtime.copy_python import copy_python

        copy_python(folder, LAUNCH)

    sources = [Path(sys.executable).resolve(), Path(os.__file__).parent, COPY_PYTHON]
    return cached("python", (fingerprint(sources), LAUNCH), build)


@functools.cache
def packages() -> list[Source]:
    """All that this environment can import, for the root venv."""
    shared: list[Source] = []
    for folder in site_folders():
        if _is_a_checkout(folder):
            # A whole checkout holds more than its packages.
            tops = [path.parent for path in folder.glob("*/__init__.py")] + list(folder.glob("*.py"))
            shared += [(path, path.name) for path in sorted(tops)]
        elif not (folder / "environment/tasks").exists():
            shared.append((folder, ""))
    # Some editable installs use an import hook, and are on no path.
    for name in sorted({point.module.split(".")[0] for point in plugin_entry_points()}):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:
            path = Path(spec.origin).resolve()
            path = path.parent if spec.submodule_search_locations else path
            if not any(path.is_relative_to(source) for source, _ in shared):
                shared.append((path, path.name))
    _compile([source for source, _ in shared])
    return shared


def _is_a_checkout(folder: Path) -> bool:
    """Some wheels leave their own `pyproject.toml` in `site-packages`."""
    has_marks = any((folder / mark).exists() for mark in ("pyproject.toml", "setup.py", ".git"))
    return has_marks and folder not in package_sites()


def _compile(folders: list[Path]) -> None:
    """Have Python cache the bytecode of what the proctor imports: in a sandbox it cannot, and would redo it."""

    def build(_: Path) -> None:
        code = "import chalk.engine.registry as t, chalk.proctor as p; p.preload(t.builtin_tools(), ['fastmcp'])"
        code += "; import chalk.proctor.mcp_http"
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        subprocess.run([sys.executable, "-P", "-c", code], env=env, capture_output=True, check=False)

    cached("compiled", fingerprint(folders), build)

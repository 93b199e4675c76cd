"""Chalk's own runtime, lent to a sandbox so that the image needs no Python."""

import compileall
import functools
import importlib.util
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import importlib_metadata

from chalk.host.cache import cached, fingerprint
from chalk.host.contracts import Mount
from chalk.shared import layout
from chalk.shared.errors import Unavailable

_PACKAGE = Path(__file__).parents[1]
_BASE = ("__init__.py", "subprocess.py", "author", "judges", "proctor", "shared")
_NOT_LENT = shutil.ignore_patterns(
    "site-packages", "dist-packages", "sitecustomize.py", "test", "idlelib", "tkinter", "turtledemo",
    "_tkinter*", "config-3*", "*.opt-?.pyc", "EXTERNALLY-MANAGED",
)  # fmt: skip
# Wheels may link these without bringing them, and they must match the C library that is lent.
_WHEEL_LIBRARIES = (
    "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libm.so.6", "libdl.so.2", "librt.so.1",
    "libpthread.so.0", "libutil.so.1", "libresolv.so.2",
)  # fmt: skip

LENT_PYTHON = (
    f"{layout.PYTHON_HOME}/libs/loader",
    *("--library-path", f"{layout.PYTHON_HOME}/libs"),
    *("--argv0", layout.PYTHON),
    f"{layout.PYTHON_HOME}/bin/interpreter",
)
"""Starts the lent interpreter, whatever C library the image has."""


def python_arguments(entry: str = "chalk.proctor:main") -> list[str]:
    """The arguments with which the runtime's interpreter calls `entry`, with the root venv if it is there."""
    module, function = entry.split(":")
    code = (
        f"import os, sys; sys.path.insert(0, {layout.BASE!r}); site = {layout.SITE!r}; "
        "sys.path += [f'{site}/{n}' for n in sorted(os.listdir(site))] if os.path.isdir(site) else []; "
        f"from {module} import {function}; {function}()"
    )
    return ["-I", "-S", "-B", "-X", "utf8", "-c", code]


def lend(*, root_venv: bool) -> tuple[Mount, ...]:
    """The runtime, as read-only mounts from this machine. The first call may take a second."""
    public = (Mount(interpreter(), layout.PYTHON_HOME), Mount(base(), layout.BASE))
    return public + (_root_venv() if root_venv else ())


def base() -> Path:
    """The part of Chalk that the proctor needs, compiled."""

    def build(folder: Path) -> None:
        for path in files:
            (target := folder / "chalk" / path.relative_to(_PACKAGE)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target)
        compileall.compile_dir(folder, ddir=layout.BASE, quiet=2)

    files = [path for part in _BASE for path in ([*(_PACKAGE / part).rglob("*.py")] or [_PACKAGE / part])]
    return cached("base", (sys.version, fingerprint(files)), build)


def interpreter() -> Path:
    """This interpreter and its standard library, with the loader and every library that they link."""
    executable = Path(sys.executable).resolve()
    stdlib = Path(os.__file__).parent

    def build(folder: Path) -> None:
        copy = folder / stdlib.relative_to(stdlib.parents[1])
        shutil.copytree(stdlib, copy, ignore=_NOT_LENT, ignore_dangling_symlinks=True)
        (copy / "lib-dynload").mkdir(exist_ok=True)
        if not Path(importlib.util.cache_from_source(str(copy / "asyncio/tasks.py"))).exists():
            compileall.compile_dir(copy, quiet=2)
        for name in ("bin", "libs"):
            (folder / name).mkdir()
        shutil.copy(executable, folder / "bin/interpreter")
        extensions = Path(sysconfig.get_config_var("DESTSHARED") or stdlib / "lib-dynload").glob("*.so")
        lent = [path for path in {*extensions, *stdlib.glob("lib-dynload/*.so")} if "_tkinter" not in path.name]
        for name, path in _libraries([executable, *lent]).items():
            shutil.copy(path, folder / "libs" / name)
        _write_launcher(folder / "bin/python")
        (folder / "bin/python3").symlink_to("python")

    return cached("python", fingerprint([executable, stdlib, Path(__file__)]), build)


def _write_launcher(path: Path) -> None:
    """A script that starts the lent interpreter under the script's own name, so that it finds its venv."""
    command = " ".join(LENT_PYTHON).replace(f"--argv0 {layout.PYTHON}", '--argv0 "$0"')
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
    path.chmod(0o755)


def _libraries(programs: list[Path]) -> dict[str, Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    linked = re.findall(r"^\s+(?:(\S+) => )?(/.*?) \(0x", listing, re.MULTILINE)
    found = {Path(name or path).name: Path(path) for name, path in linked}
    loader = next((path for name, path in found.items() if name.startswith("ld-")), None)
    if loader is None or b"--argv0" not in loader.read_bytes():
        raise Unavailable("Chalk lends its Python to the sandbox, which needs glibc 2.33 or newer on this machine.")
    system = found.get("libc.so.6", loader).parent
    extra = {name: system / name for name in _WHEEL_LIBRARIES if (system / name).exists()}
    return extra | found | {"loader": loader}


def site_folders() -> list[Path]:
    """Where this environment's packages are, the source folders of editable installs included."""
    sites = [Path(each) for each in (*site.getsitepackages(), site.getusersitepackages()) if each in sys.path]
    listed = {
        os.path.abspath(folder / line.strip())
        for folder in sites
        for file in folder.glob("*.pth")
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    }
    listed |= {os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each}
    folders = [Path(each) for each in dict.fromkeys(sys.path) if Path(each) in sites or each in listed]
    return [folder.resolve() for folder in folders if folder.is_dir()]


@functools.cache
def _root_venv() -> tuple[Mount, ...]:
    shared: list[tuple[Path, str]] = []
    for folder in site_folders():
        if any((folder / mark).exists() for mark in ("pyproject.toml", "setup.py", ".git")):
            # A whole checkout holds more than its packages.
            packages = [path.parent for path in folder.glob("*/__init__.py")] + list(folder.glob("*.py"))
            shared += [(path, path.name) for path in sorted(packages)]
        elif not (folder / "environment/tasks").exists():
            shared.append((folder, ""))
    # Some editable installs use an import hook, and are on no path.
    for name in sorted({point.module.split(".")[0] for point in importlib_metadata.entry_points(group="chalk")}):
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            path = Path(spec.origin).resolve()
            path = path.parent if spec.submodule_search_locations else path
            if not any(path.is_relative_to(source) for source, _ in shared):
                shared.append((path, path.name))
    _compile([source for source, _ in shared])
    return tuple(Mount(path, f"{layout.SITE}/{n:03}/{name}".rstrip("/")) for n, (path, name) in enumerate(shared))


def _compile(folders: list[Path]) -> None:
    """Have Python cache the bytecode of what the proctor imports: in a sandbox it cannot, and would redo it."""

    def build(_: Path) -> None:
        code = "import chalk.host.tools as t, chalk.proctor as p; p.preload(t.builtin_tools()); import uvicorn"
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        subprocess.run([sys.executable, "-P", "-c", code], env=env, capture_output=True, check=False)

    cached("compiled", fingerprint(folders), build)

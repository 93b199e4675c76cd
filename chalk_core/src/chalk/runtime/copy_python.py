"""Copies the running interpreter into a folder, with its standard library and every library that they link.

It imports nothing of Chalk, so that it can also run as a script in an image, to copy that image's Python.
"""

import compileall
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_LEFT_OUT = shutil.ignore_patterns(
    "site-packages", "dist-packages", "sitecustomize.py", "test", "idlelib", "tkinter", "turtledemo",
    "_tkinter*", "config-3*", "*.opt-?.pyc", "EXTERNALLY-MANAGED",
)  # fmt: skip
# Wheels may link these without bringing them, and they must match the C library that is copied.
_WHEEL_LIBRARIES = (
    "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libm.so.6", "libdl.so.2", "librt.so.1",
    "libpthread.so.0", "libutil.so.1", "libresolv.so.2",
)  # fmt: skip


def copy_python(folder: Path, launch: str) -> None:
    """`launch` is the shell command with which `bin/python` starts the interpreter."""
    executable = Path(sys.executable).resolve()
    stdlib = Path(os.__file__).parent
    copy = folder / stdlib.relative_to(stdlib.parents[1])
    shutil.copytree(stdlib, copy, ignore=_LEFT_OUT, ignore_dangling_symlinks=True)
    (copy / "lib-dynload").mkdir(exist_ok=True)
    if not Path(importlib.util.cache_from_source(str(copy / "asyncio/tasks.py"))).exists():
        compileall.compile_dir(copy, quiet=2)
    for name in ("bin", "libs"):
        (folder / name).mkdir()
    shutil.copy(executable, folder / "bin/interpreter")
    extensions = Path(sysconfig.get_config_var("DESTSHARED") or stdlib / "lib-dynload").glob("*.so")
    modules = [path for path in {*extensions, *stdlib.glob("lib-dynload/*.so")} if "_tkinter" not in path.name]
    for name, path in _libraries([executable, *modules]).items():
        shutil.copy(path, folder / "libs" / name)
    _ignore_preloads(folder / "libs/loader")
    (folder / "bin/python").write_text(f'#!/bin/sh\nexec {launch} "$@"\n', encoding="utf-8")
    (folder / "bin/python").chmod(0o755)
    (folder / "bin/python3").symlink_to("python")


def _ignore_preloads(loader: Path) -> None:
    """Keep the libraries in an image's `/etc/ld.so.preload` out of the proctor. The loader has no option for that."""
    loader.chmod(0o755)
    loader.write_bytes(loader.read_bytes().replace(b"/etc/ld.so.preload", b"/dev/null/preloads"))


def _libraries(programs: list[Path]) -> dict[str, Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    linked = re.findall(r"^\s+(?:(\S+) => )?(/.*?) \(0x", listing, re.MULTILINE)
    found = {Path(name or path).name: Path(path) for name, path in linked}
    loader = next((path for name, path in found.items() if name.startswith("ld-")), None)
    if not loader:
        raise OSError(f"{programs[0]} is not linked dynamically. Install Chalk with another Python.")
    system = found.get("libc.so.6", loader).parent
    extra = {name: system / name for name in _WHEEL_LIBRARIES if (system / name).exists()}
    return extra | found | {"loader": loader}


if __name__ == "__main__":
    copy_python(Path(sys.argv[1]), sys.argv[2])

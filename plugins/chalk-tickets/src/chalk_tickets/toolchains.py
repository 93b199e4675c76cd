"""The programs in `ticket_tools`: this machine's own, mounted read-only so that no image has to hold them."""

import functools
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chalk.sdk import Mount, UsageError, cached, venvs
from chalk_tickets.programs import output_of

_TOOLS = "/.chalk/tools"
_SYSTEM = (Path("/usr"), Path("/usr/local"))


@dataclass(frozen=True)
class Toolchain:
    mounts: list[Mount]
    bin: str
    """The folder for the PATH."""
    env: dict[str, str] = field(default_factory=dict)
    is_fallback: bool = False
    """Whether the sandbox's own is better, if it has one."""


def find_toolchains(names: Sequence[str], platform: str | None) -> list[Toolchain]:
    """Those that this machine has. `platform` is set when its programs would not run in the sandbox."""
    for name in names:
        if name not in ("uv", *_FINDERS):
            raise UsageError(f"`ticket_tools` takes uv, {', '.join(_FINDERS)}, and not {name!r}.")
    found = (_find(name, platform) for name in dict.fromkeys(names))
    return [toolchain for toolchain in found if toolchain]


@functools.cache
def _find(name: str, platform: str | None) -> Toolchain | None:
    if name == "uv":
        return _uv(platform)
    if platform or sys.platform != "linux":
        return None
    return _FINDERS[name]()


def _uv(platform: str | None) -> Toolchain:
    """Chalk depends on uv, so every machine has it."""
    if platform:
        program = cached("uv", platform, lambda folder: venvs.install(["uv"], folder, platform)) / "bin/uv"
    else:
        from uv import find_uv_bin

        program = Path(find_uv_bin()).resolve()
    # On the project's RAM disk, its cache has enough space, and shares its files with the venv by hard links.
    return Toolchain([Mount(program, f"{_TOOLS}/uv/uv")], f"{_TOOLS}/uv", {"UV_CACHE_DIR": "/work/.uv-cache"})


def _go() -> Toolchain | None:
    answer = output_of("go", "env", "GOROOT")
    if not answer:
        return None
    root = Path(answer).resolve()
    # Debian keeps the sources in a folder of their own, to which relative links lead.
    folders = {root, (root / "src").resolve().parent}
    # Modules and builds soon outgrow the home folder's RAM disk.
    env = {"GOPATH": "/work/.go", "GOCACHE": "/work/.go/cache"}
    return Toolchain([_mount_at_own_path(folder) for folder in sorted(folders)], f"{_TOOLS}{root}/bin", env)


def _cargo() -> Toolchain | None:
    """The compiler's own folder, and not `~/.cargo`, which may hold a registry's token."""
    answer = output_of("rustc", "--print", "sysroot")
    root = Path(answer).resolve()
    if not answer or root in _SYSTEM:  # a system's own needs that system's libraries, and `local` has it already
        return None
    mounts = [_mount_at_own_path(root / name) for name in ("bin", "lib", "libexec") if (root / name).is_dir()]
    return Toolchain(mounts, f"{_TOOLS}{root}/bin", {"CARGO_HOME": "/work/.cargo-home"})


def _node() -> Toolchain | None:
    """One from nvm or the like, which `local` would not show. Its settings and global packages stay out."""
    program = Path(output_of("node", "--print", "process.execPath") or os.devnull)
    npm = program.parent.parent / "lib/node_modules/npm"
    if not npm.is_dir() or program.parent.parent in _SYSTEM:
        return None

    def link(folder: Path) -> None:
        shutil.copy(program, folder / "node")
        for name in ("npm", "npx"):
            (folder / name).symlink_to(f"../lib/node_modules/npm/bin/{name}-cli.js")

    programs = cached("node", (program, program.stat().st_mtime_ns), link)
    mounts = [Mount(programs, f"{_TOOLS}/node/bin"), Mount(npm, f"{_TOOLS}/node/lib/node_modules/npm")]
    return Toolchain(mounts, f"{_TOOLS}/node/bin", is_fallback=True)


def _mount_at_own_path(folder: Path) -> Mount:
    """At its own path below one folder, so that relative links between such folders still hold."""
    return Mount(folder, f"{_TOOLS}{folder}")


_FINDERS = {"go": _go, "cargo": _cargo, "node": _node}

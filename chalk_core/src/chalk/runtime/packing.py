"""Mounts as a tar file, for a sandbox that cannot see this machine's files. Everything here blocks."""

import os
import posixpath
from collections.abc import Sequence
from typing import TYPE_CHECKING

from chalk.runtime.cache import cache_dir, fingerprint
from chalk.runtime.mounts import Mount

if TYPE_CHECKING:
    import tarfile


def pack(archive: "tarfile.TarFile", mounts: Sequence[Mount], top: str = "/") -> None:
    """Add each mount under its target's name below `top`. Its files are root's, and anyone can read them."""
    for mount in mounts:
        archive.add(os.path.realpath(mount.source), posixpath.relpath(mount.target, top), filter=_readable)


def version_of(mounts: Sequence[Mount]) -> object:
    """A key that changes whenever what `pack` would add does."""
    # A folder in the cache is named for its content.
    sources = [mount.source for mount in mounts if not mount.source.is_relative_to(cache_dir())]
    files = [path for source in sources for path in (source, *source.rglob("*")) if path.is_file()]
    return tuple(mounts), fingerprint(path for path in files if path.suffix != ".pyc")


def as_roots(entry: "tarfile.TarInfo") -> "tarfile.TarInfo":
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def _readable(entry: "tarfile.TarInfo") -> "tarfile.TarInfo":
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    entry.mtime = int(entry.mtime)  # Bytecode records whole seconds.
    return as_roots(entry)

"""Folders that are built once, and named for what went into them."""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from chalk.runtime.forks import keep_from_forks

_KEEP_DAYS = 30
_WATCHED = 12

_builders: dict[Path, Callable[[], None]] = {}
_in_use: dict[Path, int] = {}
"""The inode of each folder that this process has been given."""
_losses = 0


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "chalk").resolve()


def cached(kind: str, key: object, build: Callable[[Path], object], *, keep_modes: bool = False) -> Path:
    """The folder for `key`, which `build` fills the first time. It appears whole or not at all.

    Only its owner can reach it on the host. Unless `keep_modes`, any user of a sandbox can read it.
    """
    folder = cache_dir() / f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"
    _builders[folder] = functools.partial(_build, folder, build, keep_modes)
    rebuild(folder)
    return folder


def rebuild(folder: Path) -> None:
    """Make sure of a folder that `cached` has given to this process, though the cache may have been removed since."""
    if not folder.exists() and folder in _builders:
        _builders[folder]()
    os.utime(folder)
    _in_use.pop(folder, None)
    _in_use[folder] = folder.stat().st_ino


def losses() -> int:
    """A count that rises whenever a folder that this process uses is found to have been removed."""
    global _losses
    # They are removed all together or not at all, so the latest few speak for the rest.
    watched = list(_in_use.items())[-_WATCHED:]
    if not all(_is_still_there(folder, inode) for folder, inode in watched):
        _losses += 1
        _in_use.clear()
    return _losses


def _is_still_there(folder: Path, inode: int) -> bool:
    try:
        return folder.stat().st_ino == inode
    except FileNotFoundError:
        return False


def _build(folder: Path, build: Callable[[Path], object], keep_modes: bool) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "wb") as lock:
        keep_from_forks(lock.fileno())
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            build(draft)
            if not keep_modes:
                _open_to_all(draft)
            draft.rename(folder)


def fingerprint(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """A key that changes when any of the files does."""
    infos = {str(path): path.stat() for path in sorted(files)}
    return [(name, info.st_ctime_ns, info.st_size) for name, info in infos.items()]


def prune() -> list[str]:
    """Remove what has not been used for a month."""
    removed = []
    for path in list(cache_dir().glob("*-*/")):
        with contextlib.suppress(FileNotFoundError):  # another command has finished a build
            if time.time() - path.stat().st_mtime > _KEEP_DAYS * 86400:
                shutil.rmtree(path, ignore_errors=True)
                path.with_suffix(".lock").unlink(missing_ok=True)
                removed.append(str(path))
    return removed


def _open_to_all(top: Path) -> None:
    for folder, _, names in os.walk(top):
        os.chmod(folder, 0o755)
        for path in (os.path.join(folder, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(PermissionError):
                    os.chmod(path, 0o755 if os.stat(path).st_mode & 0o100 else 0o644)

"""Folders that are built once, and named for what went into them."""

import asyncio
import contextlib
import fcntl
import functools
import hashlib
import os
import tempfile
import zlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from chalk.runtime.forks import keep_from_forks

_WATCHED = 12

_builders: dict[Path, Callable[[], None]] = {}
_in_use: dict[Path, int] = {}
"""The inode of each folder that this process has been given."""
_claim_files: dict[Path, int] = {}
_losses = 0


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "chalk").resolve()


def cached(kind: str, key: object, build: Callable[[Path], object], *, keep_modes: bool = False) -> Path:
    """The folder for `key`, which `build` fills the first time. It appears whole or not at all.

    Only its owner can reach it on the host. Unless `keep_modes`, any user of a sandbox can read it.
    """
    folder = _folder_for(kind, key)
    _builders[folder] = functools.partial(_build, folder, build, keep_modes)
    rebuild(folder)
    return folder


async def cached_async(kind: str, key: object, build: Callable[[Path], Awaitable[object]]) -> Path:
    """Like `cached` with `keep_modes`, for a `build` that needs the event loop."""
    folder = _folder_for(kind, key)
    _claim(folder)
    while not folder.exists():
        with _open_lock(folder) as lock:
            if not _try_to(fcntl.flock, lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                await asyncio.sleep(0.1)
            elif not folder.exists():
                with _drafting(folder) as draft:
                    await build(draft)
    rebuild(folder)
    return folder


def _folder_for(kind: str, key: object) -> Path:
    return cache_dir() / f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"


def rebuild(folder: Path) -> None:
    """Make sure of a folder that `cached` has given to this process, though the cache may have been removed since."""
    _claim(folder)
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
    with _open_lock(folder) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return
        with _drafting(folder) as draft:
            build(draft)
            if not keep_modes:
                _open_to_all(draft)


@contextlib.contextmanager
def _open_lock(folder: Path) -> Iterator[BinaryIO]:
    with open(folder.with_suffix(".lock"), "wb") as lock:
        keep_from_forks(lock.fileno())
        yield lock


@contextlib.contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=folder.parent) as scratch:
        _claim(Path(scratch))
        draft = Path(scratch, "draft")
        draft.mkdir()
        yield draft
        draft.rename(folder)


def _claim(folder: Path) -> None:
    """Keep `chalk cleanup` from a folder for as long as this process lives."""
    fcntl.lockf(_claims(), fcntl.LOCK_SH, 1, _byte_for(folder))


def _claims() -> int:
    """One file, with a byte to lock for each folder, serves any number of them."""
    path = cache_dir() / "claims"
    if not path.exists() or path not in _claim_files:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _claim_files[path] = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    return _claim_files[path]


def _byte_for(folder: Path) -> int:
    return zlib.crc32(os.fsencode(folder.name))


@contextlib.contextmanager
def unless_claimed(folder: Path) -> Iterator[bool]:
    """Whether no other process uses the folder. If so, none can begin to until the block ends."""
    is_free = _try_to(fcntl.lockf, _claims(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte_for(folder))
    try:
        yield is_free
    finally:
        fcntl.lockf(_claims(), fcntl.LOCK_UN, 1, _byte_for(folder))


def _try_to(lock: Callable[..., object], *arguments: object) -> bool:
    try:
        lock(*arguments)
    except (BlockingIOError, PermissionError):
        return False
    return True


def fingerprint(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """A key that changes when any of the files does."""
    infos = {str(path): path.stat() for path in sorted(files)}
    return [(name, info.st_ctime_ns, info.st_size) for name, info in infos.items()]


def _open_to_all(top: Path) -> None:
    for folder, _, names in os.walk(top):
        os.chmod(folder, 0o755)
        for path in (os.path.join(folder, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(PermissionError):
                    os.chmod(path, 0o755 if os.stat(path).st_mode & 0o100 else 0o644)

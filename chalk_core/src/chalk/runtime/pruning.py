"""Keeping the cache bounded."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from chalk.runtime.cache import cache_dir, unless_claimed

_KEEP_DAYS = 30


def prune(max_bytes: int) -> list[str]:
    """Remove what has not been used for a month, and then the longest unused until the rest fits `max_bytes`.

    What a live command has been given always stays.
    """
    folders = []
    for folder in cache_dir().glob("*-*/"):
        with contextlib.suppress(FileNotFoundError):  # Another command has finished a build.
            folders.append((folder.stat().st_mtime, folder, _size_of(folder)))
    total = sum(size for _, _, size in folders)
    removed = []
    for used_at, folder, size in sorted(folders):
        is_stale = time.time() - used_at > _KEEP_DAYS * 86400
        if (is_stale or total > max_bytes) and _remove(folder):
            total -= size
            removed.append(str(folder))
    return removed


def _size_of(top: Path) -> int:
    size = 0
    for folder, _, names in os.walk(top):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(f"{folder}/{name}").st_size
    return size


def _remove(folder: Path) -> bool:
    """It is moved aside first, so that an interrupted removal leaves nothing that passes for a build."""
    with unless_claimed(folder) as is_free:
        if not is_free or not folder.exists():
            return False
        aside = tempfile.mkdtemp(prefix="unfinished-", dir=folder.parent)
        folder.rename(aside)
        folder.with_suffix(".lock").unlink(missing_ok=True)
    shutil.rmtree(aside, ignore_errors=True)
    return True

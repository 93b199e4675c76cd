"""What made a result. Results whose conditions differ are never pooled in silence."""

import contextlib
import functools
import hashlib
import json
import os
import stat
import time
from pathlib import Path
from typing import Any

from chalk.engine.contracts.task import TaskSpec
from chalk.engine.registry import registry
from chalk.engine.settings import Settings
from chalk.engine.store import to_json
from chalk.protocol import layout
from chalk.runtime.cache import cached

_LISTING_HOLDS_S = 10
_FEW_FILES = 200
_FEW_BYTES = 4 << 20


def conditions_of(settings: Settings, task: TaskSpec | None = None) -> dict[str, Any]:
    """The conditions that are known before a run starts, as they read once stored."""
    declared = registry().all("settings")
    conditions: dict[str, object] = {
        "chalk": registry().version,
        "settings": {each.name: getattr(settings, each.name) for each in declared if each.changes_scores},
    }
    if task:
        uploads = [upload.source for step in task.judge_data for upload in step]
        data = [task.student_data, task.root_data, *uploads]
        period = int(time.monotonic() // _LISTING_HOLDS_S)
        conditions |= {
            "code": task.code and _digest_of_content(task.code),
            "data": _digest([folder and _digest_of_listing(folder, period) for folder in data]),
            "row": _digest(task.row),
            "image": task.image or (task.dockerfile and f"Dockerfile {_digest_of_content(task.dockerfile)}"),
            "limits": vars(task.limits),
            "resources": vars(task.resources),
        }
    stored: dict[str, Any] = json.loads(to_json(conditions))
    return stored


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


@functools.lru_cache(1024)
def _digest_of_content(top: Path) -> str:
    return _digest([(name, hashlib.sha256(Path(path).read_bytes()).hexdigest()) for name, path in _files_in(top)])


@functools.lru_cache(1024)
def _digest_of_listing(top: Path, period: int) -> str:
    """Data can be gigabytes, and then each file's size and time stand for its content. It is listed once a period."""
    listing = []
    for name, path in _files_in(top):
        with contextlib.suppress(FileNotFoundError):
            info = os.lstat(path)
            listing.append((name, info.st_size, int(info.st_mtime)))
    if len(listing) <= _FEW_FILES and sum(size for _, size, _ in listing) <= _FEW_BYTES:
        return _read_digest(top)
    return _digest(listing)


def digest_of_data(top: Path) -> str:
    """Of a folder's content, however large. It is read again only when one of its files has been touched."""
    infos = [(name, os.lstat(path)) for name, path in _files_in(top)]
    key = (top, [(name, info.st_size, info.st_ctime_ns) for name, info in infos])
    folder = cached("digest", key, lambda folder: (folder / _read_digest(top)).touch())
    return next(folder.iterdir()).name


def _read_digest(top: Path) -> str:
    return _digest([(name, _digest_of_file(path)) for name, path in _files_in(top)])


def _digest_of_file(path: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        if stat.S_ISREG(mode):
            with open(path, "rb") as file:
                return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {bool(mode & stat.S_IXUSR)}"
    return ""


def _files_in(top: Path) -> list[tuple[str, str]]:
    """Each file's name below `top`, and its path. `top` may be a file itself."""
    paths = [str(top)] if top.is_file() else []
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name not in layout.NOT_DATA]
        paths += [f"{folder}/{name}" for name in names]
    return [(path.removeprefix(str(top)), path) for path in sorted(paths)]

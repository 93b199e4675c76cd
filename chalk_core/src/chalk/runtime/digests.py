"""Short names for values and folders, which change when those do."""

import contextlib
import functools
import hashlib
import json
import os
import stat
from pathlib import Path

from chalk.protocol import layout
from chalk.runtime.cache import cached

_FEW_FILES = 200
_FEW_BYTES = 4 << 20


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


@functools.lru_cache(1024)
def digest_of_content(top: Path) -> str:
    return digest([(name, hashlib.sha256(Path(path).read_bytes()).hexdigest()) for name, path in _files_in(top)])


@functools.lru_cache(1024)
def digest_of_listing(top: Path, period: int) -> str:
    """Data can be gigabytes, and then each file's size and time stand for its content. It is listed once a period."""
    listing = []
    for name, path in _files_in(top):
        with contextlib.suppress(FileNotFoundError):
            info = os.lstat(path)
            listing.append((name, info.st_size, int(info.st_mtime)))
    if len(listing) <= _FEW_FILES and sum(size for _, size, _ in listing) <= _FEW_BYTES:
        return _read_digest(top)
    return digest(listing)


def digest_of_data(top: Path) -> str:
    """Of a folder's content, however large. It is read again only when one of its files has been touched."""
    infos = [(name, os.lstat(path)) for name, path in _files_in(top)]
    key = (top, [(name, info.st_size, info.st_ctime_ns) for name, info in infos])
    folder = cached("digest", key, lambda folder: (folder / _read_digest(top)).touch())
    return next(folder.iterdir()).name


def _read_digest(top: Path) -> str:
    return digest([(name, _digest_of_file(path)) for name, path in _files_in(top)])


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

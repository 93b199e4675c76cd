"""Which files there are, and which of them were read or changed."""

import contextlib
import itertools
import os
import stat
from collections import deque
from collections.abc import Iterator

from chalk.subprocess import as_student

MAX_TEXT = 1 << 20
_MAX_ENTRIES = 50_000
_MAX_REWOUND = 5_000
_SYSTEM = (
    "/.chalk", "/proc", "/sys", "/dev", "/run", "/boot", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr",
    "/var/lib", "/var/cache", "/etc/ssl", "/etc/alternatives",
)  # fmt: skip
_INSIDE_SYSTEM = ("/dev/shm", "/usr/local/bin", "/usr/local/etc", "/usr/local/share", "/usr/local/src", "/usr/src")
_CACHES = {".git", ".venv", "site-packages", "node_modules", "__pycache__", ".pytest_cache"}
_MARKS_OF_CACHES = {"CACHEDIR.TAG", "pyvenv.cfg"}

Files = dict[str, os.stat_result]


def is_noise(path: str) -> bool:
    def within(*folders: str) -> bool:
        return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))

    return (within(*_SYSTEM) and not within(*_INSIDE_SYSTEM)) or not _CACHES.isdisjoint(path.split("/"))


def visible(workdir: str) -> Files:
    """The regular files that the student can list, the working directory's first."""
    with as_student():
        writable = [top for top in _INSIDE_SYSTEM if os.path.isdir(top) and not os.statvfs(top).f_flag & os.ST_RDONLY]
        return under(workdir, "/", *writable)


def under(*tops: str) -> Files:
    skipped = {*_SYSTEM, *tops}
    entries = itertools.chain.from_iterable(
        itertools.islice(_walk(top, skipped), _MAX_ENTRIES) for top in dict.fromkeys(tops)
    )
    return {path: info for path, info in entries if stat.S_ISREG(info.st_mode)}


def _walk(top: str, skipped: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    folders = deque([top])
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            listed = sorted(entries, key=lambda entry: entry.name)
            if any(entry.name in _MARKS_OF_CACHES for entry in listed):
                continue
            for entry in listed:
                yield entry.path, entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False) and entry.name not in _CACHES and entry.path not in skipped:
                    folders.append(entry.path)


def text_of(path: str) -> str | None:
    """The start of a regular file, or None."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, ValueError):
        return None
    try:
        return os.read(fd, MAX_TEXT).decode(errors="replace") if stat.S_ISREG(os.fstat(fd).st_mode) else None
    except OSError:
        return None
    finally:
        os.close(fd)


def student_text_of(path: str) -> str | None:
    with as_student():
        return text_of(path)


def student_may_replace(path: str, student: int) -> bool:
    """Whether the student may write the file, or remove it and put another in its place."""

    def writable(info: os.stat_result) -> bool:
        return info.st_uid == student or bool(info.st_mode & stat.S_IWOTH)

    with as_student(), contextlib.suppress(OSError):
        folder = os.path.dirname(path)
        while not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        if not os.path.lexists(path):
            return writable(os.stat(folder))
        guarded = os.stat(folder).st_mode & stat.S_ISVTX and os.stat(folder).st_uid != student
        return not os.path.isdir(path) and (writable(os.lstat(path)) or (writable(os.stat(folder)) and not guarded))
    return False


class Baseline:
    """The visible files now. Their access times are wound back, so that a later read shows."""

    def __init__(self, workdir: str) -> None:
        self._workdir = workdir
        self.files = visible(workdir)
        self._rewound: set[str] = set()
        small = (item for item in self.files.items() if item[1].st_size <= MAX_TEXT and not item[0].startswith("/etc/"))
        for path, info in itertools.islice(small, _MAX_REWOUND):
            with contextlib.suppress(OSError):
                os.utime(path, ns=(0, info.st_mtime_ns))
                self._rewound.add(path)

    def since(self) -> tuple[Files, list[str]]:
        """The files that have been changed or made, and those that have only been read."""
        now = visible(self._workdir)
        changed = {path: info for path, info in now.items() if self._has_changed(path, info)}
        read = [
            path for path, info in now.items() if info.st_atime_ns and path in self._rewound and path not in changed
        ]
        return changed, read

    def _has_changed(self, path: str, info: os.stat_result) -> bool:
        old = self.files.get(path)
        return old is None or (old.st_mtime_ns, old.st_size) != (info.st_mtime_ns, info.st_size)

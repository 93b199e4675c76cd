"""Making the sandbox's files what a snapshot says. The student has no process here yet."""

import contextlib
import errno
import functools
import os
import shutil
import stat
from collections.abc import Callable, Sequence
from typing import TypeVar

from chalk.proctor.snapshots.base import Base
from chalk.proctor.snapshots.scanning import Scan
from chalk.proctor.student import set_gid_for_files
from chalk.protocol.errors import Fault
from chalk.protocol.files import Contents, Entry, Kind, Tops

T = TypeVar("T")
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Restoration:
    """Only what differs is written. With `paths`, nothing outside them is touched, but for missing folders above."""

    def __init__(self, base: Base, entries: dict[str, Entry], paths: Sequence[str] | None) -> None:
        self._paths = paths
        self._tops = Tops(paths or ())
        self._base = base
        in_order = sorted(entries.items())
        self._entries = {path: entry for path, entry in in_order if self._covers(path)}
        self._above = {path: entry for path, entry in in_order if self._tops.is_below(path)}
        self._unfinished: list[Entry] = []
        """Those that are in place, and have yet to get their owners, modes and times."""

    def _covers(self, path: str) -> bool:
        return self._paths is None or self._tops.holds(path)

    def make_all_but_contents(self) -> list[Entry]:
        """Remove what is too much, make the folders and links, and give the files that have to be written."""
        self._now = Scan(self._base, 0, earlier=self._entries, paths=self._paths)
        self._remove_the_rest()
        for entry in self._above.values():
            if entry.kind == Kind.FOLDER and not _is_folder(entry.path):
                self._make(entry)
        files = []
        for entry in self._entries.values():
            if entry.kind == Kind.GONE or self._now.entries.get(entry.path) == entry:
                continue
            if entry.kind != Kind.FILE:
                self._make(entry)
            elif self._is_hard_link(entry):
                self._remove(entry.path)
            elif self._has_content(entry):
                self._unfinished.append(entry)
            else:
                files.append(entry)
                if _size_of(entry.path) > entry.size:  # Another file may need the room that this one gives up.
                    os.close(_open_empty(entry))
        return files

    def _remove_the_rest(self) -> None:
        for path in self._now.new - self._entries.keys():
            self._remove(path)
        for entry in (*self._above.values(), *self._entries.values()):
            # A socket is listed as gone too. One that `setup()` has made again is in use, and stays.
            if entry.kind == Kind.GONE and self._now.entries.get(entry.path) != entry:
                self._remove(entry.path)
            elif entry.keeps is not None:
                self._leave_only(entry.path, entry.keeps)
        for entry in self._above.values():
            if entry.kind != Kind.FOLDER:  # The paths below it lead nowhere, or somewhere else.
                for path in self._paths or ():
                    if Tops([entry.path]).holds(path):
                        self._remove(path)

    def _leave_only(self, folder: str, keeps: list[str]) -> None:
        names = set(os.listdir(folder)) if _is_folder(folder) else set()
        for name in set(keeps) - names:
            raise Fault(f"It builds on {folder}/{name}, which this sandbox's image or build does not have.")
        for name in names.difference(keeps):
            if f"{folder}/{name}" not in self._entries:
                self._remove(f"{folder}/{name}")

    def _remove(self, path: str) -> None:
        if self._covers(path) and path not in self._base.mounts.points and _is_folder(os.path.dirname(path)):
            _remove(path)

    def _has_content(self, entry: Entry) -> bool:
        now = self._now.entries.get(entry.path)
        if not now or now.same_as or (now.kind, now.content) != (Kind.FILE, entry.content):
            return False
        return bool(entry.content) and os.lstat(entry.path).st_nlink == 1

    def _is_hard_link(self, entry: Entry) -> bool:
        return entry.same_as in self._entries

    def _make(self, entry: Entry) -> None:
        self._unfinished.append(entry)
        if entry.kind == Kind.LINK:
            _in_place_of_any(entry.path, functools.partial(os.symlink, entry.content))
        elif entry.kind == Kind.PIPE:
            if not self._is_a_pipe_now(entry.path):  # A service may have it open.
                _in_place_of_any(entry.path, os.mkfifo)
        elif os.path.islink(entry.path) or not os.path.isdir(entry.path):
            _in_place_of_any(entry.path, os.mkdir)

    def _is_a_pipe_now(self, path: str) -> bool:
        now = self._now.entries.get(path)
        return now is not None and now.kind == Kind.PIPE

    async def write(self, entry: Entry, contents: Contents) -> None:
        fd = _open_empty(entry)
        try:
            left = entry.size
            while left:
                chunk = await contents.read(left)
                if chunk[0] == 0 and bytes(chunk) == bytes(len(chunk)):  # A sparse file must fit where it did.
                    os.ftruncate(fd, os.lseek(fd, len(chunk), os.SEEK_CUR))
                elif os.write(fd, chunk) < len(chunk):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), entry.path)
                left -= len(chunk)
            _set_attributes(entry, fd)
        finally:
            os.close(fd)

    def finish(self) -> None:
        for entry in filter(self._is_hard_link, self._entries.values()):
            _in_place_of_any(entry.path, functools.partial(os.link, entry.same_as))
            self._unfinished.append(entry)  # gVisor gives a file to whoever links to it.
        # A folder comes after what it holds, which changes its time and which its mode may shut away.
        folders = [entry for entry in self._entries.values() if entry.kind == Kind.FOLDER]
        for entry in sorted({each.path: each for each in (*self._unfinished, *folders)}.values(), reverse=True):
            _set_attributes(entry, entry.path)


def _open_empty(entry: Entry) -> int:
    """A file that differs only in its content is reused, as a service may have it open for a log or a database."""
    with contextlib.suppress(OSError):
        info = os.lstat(entry.path)
        if (info.st_mode, info.st_uid, info.st_nlink) == (stat.S_IFREG | entry.mode, entry.uid, 1):
            return os.open(entry.path, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW)
    return _in_place_of_any(entry.path, lambda path: os.open(path, _NEW_FILE, 0o600))


def _in_place_of_any(path: str, make: Callable[[str], T]) -> T:
    try:
        return make(path)
    except FileExistsError:
        _remove(path)
        return make(path)


def _size_of(path: str) -> int:
    with contextlib.suppress(OSError):
        return os.lstat(path).st_size
    return 0


def _is_folder(path: str) -> bool:
    """Whether it is one itself, and is not reached through a link."""
    return os.path.isdir(path) and os.path.realpath(path) == path


def _remove(path: str) -> None:
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    except IsADirectoryError:
        shutil.rmtree(path)


def _set_attributes(entry: Entry, target: int | str) -> None:
    is_open = isinstance(target, int)
    try:
        if os.getuid() == 0:
            os.chown(target, entry.uid, entry.gid, follow_symlinks=is_open)
        os.utime(target, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=is_open)
        if entry.mode & stat.S_ISGID:
            _set_mode_as_its_group(entry, target)
        elif entry.kind != Kind.LINK:
            os.chmod(target, entry.mode)
    except PermissionError:
        pass  # A proctor that is not root cannot change root's folder, nor could the one that took the snapshot.


def _set_mode_as_its_group(entry: Entry, target: int | str) -> None:
    """The kernel lets only a member of its group set the setgid bit."""
    own_group = set_gid_for_files(entry.gid)
    try:
        os.chmod(target, entry.mode)
    finally:
        set_gid_for_files(own_group)

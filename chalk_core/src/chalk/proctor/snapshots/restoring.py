"""Making the sandbox's files what a snapshot says. The student has no process here yet."""

import contextlib
import os
import shutil
from collections.abc import Sequence

from chalk.proctor.snapshots.base import Base
from chalk.proctor.snapshots.scanning import Scan
from chalk.proctor.student import libc
from chalk.protocol.errors import Fault
from chalk.protocol.files import Contents, Entry, Kind, Tops


class Restoration:
    """Only what differs is written. With `paths`, nothing outside them is touched, but for missing folders above."""

    def __init__(self, base: Base, entries: dict[str, Entry], paths: Sequence[str] | None) -> None:
        self._paths = paths
        self._tops = Tops(paths or ())
        self._base = base
        self._entries = {path: entry for path, entry in sorted(entries.items()) if self._covers(path)}
        self._above = {path: entry for path, entry in sorted(entries.items()) if self._tops.is_below(path)}
        self._now = Scan(base, 0, earlier=self._entries, paths=paths)
        self._made: list[Entry] = []

    def _covers(self, path: str) -> bool:
        return self._paths is None or self._tops.holds(path)

    def make_all_but_contents(self) -> list[Entry]:
        """Remove what is too much, make the folders and links, and give the files that have to be written."""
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
            elif not self._is_hard_link(entry):
                files.append(entry)
        self._made += [entry for entry in files if self._has_content(entry)]
        return [entry for entry in files if not self._has_content(entry)]

    def _remove_the_rest(self) -> None:
        for path in self._now.new - self._entries.keys():
            self._remove(path)
        for entry in (*self._above.values(), *self._entries.values()):
            if entry.kind == Kind.GONE:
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
        self._made.append(entry)
        if entry.kind == Kind.FOLDER and _is_folder(entry.path):
            return
        _remove(entry.path)
        if entry.kind == Kind.FOLDER:
            os.mkdir(entry.path)
        elif entry.kind == Kind.LINK:
            os.symlink(entry.content, entry.path)
        else:
            os.mkfifo(entry.path)

    async def write(self, entry: Entry, contents: Contents) -> None:
        _remove(entry.path)
        with open(entry.path, "xb", buffering=0) as file:
            left = entry.size
            while left:
                chunk = await contents.read(left)
                left -= len(chunk)
                if chunk[0] or chunk != bytes(len(chunk)):
                    file.write(chunk)
                else:  # A sparse file must fit where it did.
                    file.truncate(file.seek(len(chunk), os.SEEK_CUR))
        self._made.append(entry)

    def finish(self) -> None:
        for entry in self._entries.values():
            if self._is_hard_link(entry):
                _remove(entry.path)
                os.link(entry.same_as, entry.path)
        # A folder comes after what it holds, which changes its time and which its mode may shut away.
        folders = [entry for entry in self._entries.values() if entry.kind == Kind.FOLDER]
        for entry in sorted({each.path: each for each in (*self._made, *folders)}.values(), reverse=True):
            _set_attributes(entry)


def _is_folder(path: str) -> bool:
    """Whether it is one itself, and is not reached through a link."""
    return os.path.isdir(path) and os.path.realpath(path) == path


def _remove(path: str) -> None:
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    except IsADirectoryError:
        shutil.rmtree(path)


def _set_attributes(entry: Entry) -> None:
    # A proctor that is not root cannot change a folder of root's, and neither could the one that took the snapshot.
    with contextlib.suppress(PermissionError):
        if os.getuid() == 0:
            os.lchown(entry.path, entry.uid, entry.gid)
        os.utime(entry.path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
        if entry.kind != Kind.LINK:
            _set_mode(entry)


def _set_mode(entry: Entry) -> None:
    own_group = libc.setfsgid(entry.gid)  # The kernel lets only a member of its group set the setgid bit.
    try:
        os.chmod(entry.path, entry.mode)
    finally:
        libc.setfsgid(own_group)

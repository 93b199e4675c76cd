"""Walking the part of a sandbox that can be written to, while the student may be changing it."""

import abc
import itertools
import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from chalk.proctor import built_files
from chalk.proctor.mount_table import read_mount_table
from chalk.proctor.student import demotes, seat, student_id
from chalk.protocol import layout
from chalk.protocol.files import MAX_ENTRIES, MAX_PATH

_MAX_DEPTH = 200
_NEVER_KEPT = ("/proc", "/sys", layout.ROOTS_PYTHON)
_KEPT_ALONE = {
    "/dev": {"/dev/shm"},
    "/.chalk": {layout.PRIVATE, layout.SCRATCH, layout.BUILT},
    layout.PRIVATE: {layout.STORE, layout.STATE},
}
_ALWAYS_PRIVATE = (layout.ROOT_DATA, layout.PRIVATE, layout.SCRATCH)
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Mounts:
    def __init__(self) -> None:
        self.points: set[str] = set()
        self.overlays: set[int] = set()
        """The device of each overlay."""
        self.left_out = set(_NEVER_KEPT)
        for mount in read_mount_table():
            self.points.add(mount.point)
            if mount.is_read_only:
                self.left_out.add(mount.point)
            if mount.kind == "overlay":
                self.overlays.add(mount.device)
        self.left_out -= {"/", *_KEPT_ALONE}
        self._overlaid = f"{seat.workdir}/" if built_files.is_overlaid() else None

    def is_built(self, folder: str) -> bool:
        """Whether it lies in an overlay of built files."""
        return self._overlaid is not None and f"{folder}/".startswith(self._overlaid)


class Item(NamedTuple):
    path: str
    name: str
    parent: str
    parent_fd: int
    info: os.stat_result
    is_private: bool


class Listing(NamedTuple):
    folder: str
    names: list[str]
    gone: set[str]
    is_partial: bool
    """It has only what was written, as the rest is known to be as it was built."""


def identity_of(info: os.stat_result) -> tuple[int, ...]:
    return info.st_dev, info.st_ino, info.st_mode, info.st_uid


def open_item(path: str, identity: tuple[int, ...], parent_fd: int | None = None) -> int:
    """Open the very thing that was seen, and not one of root's that the student has since put in its place."""
    fd = os.open(path, _READ, dir_fd=parent_fd)
    if identity_of(os.fstat(fd)) != identity:
        os.close(fd)
        raise FileNotFoundError(path)
    return fd


class Walk(abc.ABC):
    """Each folder is opened from the one above it, so no link that the student swaps in is ever followed."""

    def __init__(self, mounts: Mounts, max_entries: int = MAX_ENTRIES) -> None:
        self.is_cut_short = False
        """Whether something was left out for being too deep, too many or unreadable."""
        self.new: set[str] = set()
        """The paths that the base is known to lack."""
        self._untouched: Mapping[str, tuple[int, int]] = {}
        """The inode and change time at which a path needs no further look. Most that are met are such."""
        self._mounts = mounts
        self._student = student_id() if demotes() else None
        # A sandbox with little memory must not lose its proctor to a list of names.
        self._most_names = min(max_entries, seat.memory >> 13)

    @abc.abstractmethod
    def _visit(self, item: Item) -> bool:
        """Look at one entry. For a folder, say whether to go into it."""

    @abc.abstractmethod
    def _leave(self, listing: Listing) -> None:
        """Each of the folder's names has been visited."""

    def _walk(self, folder: Item | None = None) -> None:
        """By default it starts at the root, whose path is empty."""
        path = folder.path if folder else ""
        is_private = bool(folder and folder.is_private)
        try:
            if folder:
                fd = open_item(folder.name, identity_of(folder.info), folder.parent_fd)
            else:
                fd = os.open("/", _READ)
        except OSError:
            # Where the proctor is not root, nothing has changed in another user's folder that is closed to it.
            self.is_cut_short |= bool(folder and os.getuid() in (0, folder.info.st_uid))
            return
        try:
            self._go_through(path, fd, is_private)
        finally:
            os.close(fd)

    def _go_through(self, folder: str, fd: int, is_private: bool) -> None:
        written = None
        if self._may_skip_built_files(folder):
            written = built_files.written_in(folder, self._most_names)
        is_partial = written is not None and built_files.shows_its_originals(folder, written)
        if written is not None and is_partial:
            self.is_cut_short |= len(written) > self._most_names
            names = sorted(name for name in written if f"{folder}/{name}" not in self._mounts.left_out)
        else:
            names = self._names_in(folder, fd)
            if written is not None and not written.issuperset(names):
                self.new.add(folder)  # A folder of built files was renamed to this, with all that it holds.
        gone = set()
        for name in names:
            try:
                self._take_in(folder, fd, name, is_private)
            except FileNotFoundError:
                gone.add(name)
            except PermissionError:
                continue
        self._leave(Listing(folder, [name for name in names if name not in gone], gone, is_partial))

    def _may_skip_built_files(self, folder: str) -> bool:
        return self._mounts.is_built(folder) and folder not in self.new

    def _names_in(self, path: str, fd: int) -> list[str]:
        with os.scandir(fd) as entries:
            names = sorted(entry.name for entry in itertools.islice(entries, self._most_names + 1))
        self.is_cut_short |= len(names) > self._most_names
        if path in _KEPT_ALONE:
            names = [name for name in names if f"{path}/{name}" in _KEPT_ALONE[path]]
        if not path:  # If a limit is met, it is better to lose a temporary file than the work.
            names.sort(key=lambda name: name in ("dev", "run", "tmp", "var"))
        return [name for name in names if f"{path}/{name}" not in self._mounts.left_out]

    def _take_in(self, parent: str, parent_fd: int, name: str, is_parent_private: bool) -> None:
        path = f"{parent}/{name}"
        if len(path) > MAX_PATH // 4 and len(os.fsencode(path)) > MAX_PATH:
            self.is_cut_short = True
            return
        info = os.lstat(name, dir_fd=parent_fd)
        if self._untouched.get(path) == (info.st_ino, info.st_ctime_ns) and parent not in self.new:
            return
        is_folder = stat.S_ISDIR(info.st_mode)
        if path in self._mounts.points and not is_folder:
            return  # It is the engine's, as `/etc/hosts` is.
        is_private = is_parent_private or path in _ALWAYS_PRIVATE or not self._student_can_open(info)
        item = Item(path, name, parent, parent_fd, info, is_private)
        if self._visit(item) and is_folder:
            if path.count("/") < _MAX_DEPTH:
                self._walk(item)
            else:
                self.is_cut_short = True

    def _student_can_open(self, info: os.stat_result) -> bool:
        if self._student in (None, info.st_uid):
            return True
        rights = info.st_mode
        if info.st_gid == self._student:
            rights >>= 3  # This moves the group's bits to where those for others are.
        needed = stat.S_IROTH
        if stat.S_ISDIR(info.st_mode):
            needed |= stat.S_IXOTH
        return rights & needed == needed

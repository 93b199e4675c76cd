"""The state that a snapshot is a difference from, and how to tell a change without reading all of it.

An overlay makes a copy of each folder above whatever is changed. So a folder there that is older than the sandbox has
no change anywhere below it, and is never entered. That keeps the cost to the size of the changes, on any image.
"""

import os
import stat
import time

from chalk.proctor import built_files
from chalk.proctor.snapshots.walking import Item, Listing, Mounts, Walk
from chalk.protocol.files import Tops

_FILES_CLOCK = 5  # This is CLOCK_REALTIME_COARSE, by which the kernel dates files.
_SECOND = 10**9


def now_for_files() -> int:
    return time.clock_gettime_ns(_FILES_CLOCK)


class Base(Walk):
    def __init__(self, started_ns: int) -> None:
        """`started_ns` is from before the proctor's first write."""
        self.mounts = Mounts()
        super().__init__(self.mounts)
        self.listings: dict[str, Listing] = {}
        """Those of the folders that were entered."""
        self.private: set[str] = set()
        """Those of their paths that the student cannot read."""
        self._started_ns = started_ns
        self.old: dict[str, tuple[int, int]] = {}
        """The inode and change time of each file that was there before the sandbox, and of each folder not entered."""
        self._signatures: dict[str, tuple[int, ...]] = {}
        # A backend may have written to these before the proctor started.
        self._prepared = Tops([*self.mounts.points, "/etc"])
        self._walk()

    def _visit(self, item: Item) -> bool:
        info = item.info
        if item.is_private:
            self.private.add(item.path)
        if stat.S_ISDIR(info.st_mode):
            is_prepared = item.path in self._prepared.paths or self._prepared.is_below(item.path)
            if not self._may_hold_changes(info) and not is_prepared:
                self.old[item.path] = (info.st_ino, info.st_ctime_ns)
                return False
        elif info.st_ctime_ns < self._started_ns:
            self.old[item.path] = (info.st_ino, info.st_ctime_ns)
        elif info.st_mtime_ns >= now_for_files():
            # Another write in this tick of the clock would leave its times as they are.
            earlier = (info.st_atime_ns, info.st_mtime_ns - _SECOND)
            os.utime(item.name, ns=earlier, dir_fd=item.parent_fd, follow_symlinks=False)
            info = os.lstat(item.name, dir_fd=item.parent_fd)
        self._signatures[item.path] = _signature(info)
        return True

    def _leave(self, listing: Listing) -> None:
        self.listings[listing.folder] = listing

    def _may_hold_changes(self, folder: os.stat_result) -> bool:
        return folder.st_dev not in self.mounts.overlays or folder.st_ctime_ns >= self._started_ns

    def lacks(self, item: Item) -> bool:
        """Whether the base is known to have nothing like it at its path."""
        if item.path in self._signatures:
            was_a_file = item.path not in self.listings
            return was_a_file and stat.S_ISDIR(item.info.st_mode)
        if self.mounts.is_built(item.parent):
            return not built_files.has_original(item.path)
        return item.parent in self.listings and item.path not in self.old

    def has_changed(self, item: Item) -> bool:
        """For a folder that was not entered, this also means that something below it may have."""
        signature = self._signatures.get(item.path)
        if signature is None:
            return item.info.st_ctime_ns >= self._started_ns
        return signature != _signature(item.info)


def _signature(info: os.stat_result) -> tuple[int, ...]:
    return info.st_mode, info.st_uid, info.st_gid, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns

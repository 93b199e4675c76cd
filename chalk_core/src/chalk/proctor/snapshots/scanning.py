"""Listing all that differs from the base."""

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence

from chalk.proctor.snapshots.base import Base
from chalk.proctor.snapshots.walking import Item, Listing, Walk, identity_of, open_item
from chalk.protocol.channel import MAX_FRAME
from chalk.protocol.files import MAX_ENTRIES, Entry, Kind, Tops, chunks_of

_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK, stat.S_IFIFO: Kind.PIPE}
_USUAL_NAME = 128  # An entry whose text is longer counts as several.
_MOST_CPU_S = 120


class Scan(Walk):
    """Every file is read, however old it looks: a write through `mmap` changes no time on a RAM disk."""

    def __init__(
        self,
        base: Base,
        max_bytes: float,
        *,
        earlier: Mapping[str, Entry] = {},
        paths: Sequence[str] | None = None,
        remembered_bytes: int = 0,
        max_entries: int = MAX_ENTRIES,
    ) -> None:
        """A file that is as in `earlier` does not count against `max_bytes`. With `paths`, it looks nowhere else.

        It holds on to the contents of small files, up to `remembered_bytes`.
        """
        super().__init__(base.mounts, max_entries)
        self.entries: dict[str, Entry] = {}
        """Each folder comes before what it holds."""
        self._base = base
        self._untouched = self._skippable(base)
        self._earlier = earlier
        self._wanted = None if paths is None else Tops(paths)
        self._bytes_left = max_bytes
        self._names_left = self._most_names
        self._room_to_remember = remembered_bytes
        self._remembered: dict[str, bytes] = {}
        self._identities: dict[str, tuple[int, ...]] = {}
        self._first_links: dict[tuple[int, ...], Entry] = {}
        self._deadline = time.thread_time() + _MOST_CPU_S
        self._walk()

    def _skippable(self, base: Base) -> Mapping[str, tuple[int, int]]:
        return base.old

    def _is_wanted(self, path: str) -> bool:
        return self._wanted is None or self._wanted.holds(path) or self._wanted.is_below(path)

    def _visit(self, item: Item) -> bool:
        if not self._is_wanted(item.path):
            return False
        if item.parent in self.new or self._base.lacks(item):
            if self._add(item, is_new=True):
                self.new.add(item.path)
        elif self._base.has_changed(item):
            self._add(item)
        return item.path in self.entries or item.path in self._base.listings

    def _add(self, item: Item, is_new: bool = False) -> bool:
        info = item.info
        is_private = item.is_private or item.path in self._base.private
        kind = _KINDS.get(stat.S_IFMT(info.st_mode))
        if kind is None:  # A socket is nothing without its process, and no sandbox can make a device.
            self.entries[item.path] = Entry(item.path, Kind.GONE, is_private=is_private, is_new=is_new)
            return self._count(item.path)
        content = ""
        if kind is Kind.LINK:
            with contextlib.suppress(OSError):
                content = os.readlink(item.name, dir_fd=item.parent_fd)
        if not self._count(item.path + content):
            return False
        same_as = ""
        size = info.st_size if kind is Kind.FILE else 0
        identity = identity_of(info)
        if identity in self._first_links:
            first = self._first_links[identity]
            content = first.content
            same_as = first.path
        elif kind is Kind.FILE:
            content = self._digest(item)
        mode = stat.S_IMODE(info.st_mode)
        entry = Entry(
            item.path, kind, mode, info.st_uid, info.st_gid, size, content, same_as, None, is_private, is_new,
            info.st_mtime_ns,
        )  # fmt: skip
        self.entries[item.path] = entry
        if kind is Kind.FILE:
            self._identities[item.path] = identity
            if info.st_nlink > 1:
                self._first_links.setdefault(identity, entry)
        return True

    def _count(self, text: str) -> bool:
        """Count one more entry, and say whether there is room for it."""
        self._names_left -= 1 + len(text) // _USUAL_NAME
        if self._names_left % 256 == 0 and time.thread_time() > self._deadline:
            self._names_left = -1
        self.is_cut_short |= self._names_left < 0
        return self._names_left >= 0

    def _digest(self, item: Item) -> str:
        size = item.info.st_size
        earlier = self._earlier.get(item.path)
        may_be_unchanged = earlier is not None and earlier.size == size
        if size > self._bytes_left and not may_be_unchanged:
            return ""
        digest = hashlib.sha256()
        chunk = b""
        try:
            for chunk in chunks_of(open_item(item.name, identity_of(item.info), item.parent_fd), size):
                digest.update(chunk)
        except OSError:
            return ""
        content = digest.hexdigest()
        if not earlier or earlier.content != content:
            self._bytes_left -= size
        if len(chunk) == size <= self._room_to_remember:
            self._room_to_remember -= size
            self._remembered[item.path] = chunk
        return content

    def _leave(self, listing: Listing) -> None:
        if self.is_cut_short:  # What was not seen must not be taken for deleted.
            return
        folder = listing.folder
        before = self._base.listings.get(folder)
        knows_what_has_gone = listing.is_partial or (before and not before.is_partial)
        if knows_what_has_gone or folder not in self.entries:
            names = listing.gone.union(before.names if before else ()).difference(listing.names)
            for path in filter(self._is_wanted, (f"{folder}/{name}" for name in sorted(names))):
                self.entries[path] = Entry(path, Kind.GONE, is_private=path in self._base.private)
        else:
            paths = {name: f"{folder}/{name}" for name in listing.names}
            keeps = [name for name, path in paths.items() if path not in self.entries and self._is_wanted(path)]
            self.entries[folder] = self.entries[folder]._replace(keeps=keeps)

    def read(self, entry: Entry) -> Iterator[bytes]:
        """Exactly `entry.size` bytes. If the file has changed since, the host sees that from their digest."""
        if entry.path in self._remembered:
            yield self._remembered[entry.path]
            return
        left = entry.size
        with contextlib.suppress(OSError):
            for chunk in chunks_of(open_item(entry.path, self._identities[entry.path]), entry.size):
                left -= len(chunk)
                yield chunk
        for start in range(0, left, MAX_FRAME):
            yield bytes(min(MAX_FRAME, left - start))


class FullScan(Scan):
    """All that is at `paths`, changed or not. A folder above them names the rest of what it holds in `keeps`."""

    def _visit(self, item: Item) -> bool:
        return self._is_wanted(item.path) and self._add(item)

    def _skippable(self, base: Base) -> Mapping[str, tuple[int, int]]:
        return {}

    def _may_skip_built_files(self, folder: str) -> bool:
        return False

    def _leave(self, listing: Listing) -> None:
        folder = listing.folder
        if folder:
            keeps = [name for name in listing.names if f"{folder}/{name}" not in self.entries]
            self.entries[folder] = self.entries[folder]._replace(keeps=keeps)

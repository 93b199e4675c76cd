"""What the student changed. Root's part is dropped here, so nothing that is built on this can show it."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from chalk.sdk import layout, snapshots
from chalk_work.runs import KeptRun
from chalk_work.trees import Entry, Kind, Listing, Tree

_ROOTS_FOLDERS = (layout.ROOT_DATA, layout.PRIVATE, layout.SCRATCH)


@dataclass(frozen=True)
class Change:
    """Each side is a file, a link or a pipe, or else None. An empty folder that is new counts too."""

    path: str
    old: Entry | None
    new: Entry | None
    is_old_known: bool = True
    """If not, `old` is None, though there may have been something."""


@dataclass(frozen=True)
class Source:
    """A layer and its contents."""

    listing: Listing
    store: snapshots.ContentStore

    @classmethod
    def read(cls, store: snapshots.ContentStore, *layers: snapshots.Layer) -> "Source":
        return cls(Listing(snapshots.merged(store, *layers)), store)


class Changes:
    def __init__(self, run: KeptRun, originals: Source | None = None) -> None:
        """`originals` is what a fresh sandbox has at the paths that the kept work cannot tell of."""
        self.run = run
        earlier = [originals, Source.read(run.store, run.work.setup), _built_state(run.work.built)]
        self._sources = [source for source in earlier if source]
        self._before = Tree(*(source.listing for source in self._sources))
        self._turn = Source.read(run.store, run.turn.files).listing
        self.touched = self._touched_paths()
        """Each path that may have changed, with what is there now."""

    def _touched_paths(self) -> dict[str, Entry]:
        listings = (self._turn, *self._before.listings)
        private = [path for listing in listings for path, entry in listing.entries.items() if entry.is_private]
        roots_part = snapshots.Tops([*_ROOTS_FOLDERS, *private])
        found = filter(None, map(self._turn.find, sorted(self._turn.entries.keys() | self._before.paths())))
        return {entry.path: entry for entry in found if not roots_part.holds(entry.path)}

    def __iter__(self) -> Iterator[Change]:
        parents = {path.rpartition("/")[0] for path, entry in self.touched.items() if entry.kind != Kind.GONE}
        for path, new in self.touched.items():
            self._check(new)
            old = self._old(new)
            if new.kind == Kind.FOLDER and old and old.kind == Kind.GONE and path not in parents:
                yield Change(path, None, new)
            elif old is None and new.kind != Kind.FOLDER:
                yield Change(path, None, _unless_folder(new), is_old_known=False)
            elif old and _essence(old) != _essence(new):
                yield Change(path, _unless_folder(old), _unless_folder(new))

    def _check(self, new: Entry) -> None:
        folder = self.run.store.folder
        parent = self._turn.find(new.path.rpartition("/")[0])
        if new.kind != Kind.GONE and parent and parent.kind != Kind.FOLDER:
            raise snapshots.Damaged(f"A list of files in {folder} is damaged: {new.path} is in no folder.")
        if new.kind == Kind.FILE and new.content and self.run.store.size_of(new.content) != new.size:
            raise snapshots.Damaged(f"The content of {new.path} in {folder} is missing or damaged.")

    def _old(self, new: Entry) -> Entry | None:
        """What was at its path, or None if that or its content is not at hand."""
        old = self._before.find(new.path)
        if old is None:
            return Entry(new.path, Kind.GONE) if new.is_new else None
        is_content_needed = old.kind == Kind.FILE and old.content != new.content
        return None if is_content_needed and not self._store_with(old) else old

    def unknown_paths(self) -> Iterator[str]:
        """Where the kept work cannot tell what there was."""
        for path, new in self.touched.items():
            old = self._old(new)
            if new.kind == Kind.FOLDER and new.keeps is None:
                continue  # Each thing that has left it has an entry of its own.
            if old is None or (old.kind == Kind.FOLDER and not self._knows_what_left(old, new)):
                yield path

    def _knows_what_left(self, old: Entry, new: Entry) -> bool:
        if self._before.knows_all_in(old.path):
            return True
        if old.keeps is None:
            return False
        left = set(old.keeps).difference(new.keeps or ())
        return all(self._before.find(f"{old.path}/{name}") for name in left)

    def content_of(self, entry: Entry) -> bytes:
        if entry.kind == Kind.LINK:
            return as_bytes(entry.content)
        store = self._store_with(entry) or self.run.store
        return store.read(entry.content, entry.path)

    def _store_with(self, entry: Entry) -> snapshots.ContentStore | None:
        stores = (source.store for source in self._sources)
        return next((store for store in stores if store.size_of(entry.content) == entry.size), None)

    def name_of(self, path: str) -> str:
        """Relative to the working directory, and absolute if it is outside."""
        return path.removeprefix(f"{self.run.work.workdir.rstrip('/')}/")

    def not_kept(self) -> list[str]:
        """What is missing with no entry to say so."""
        notes = []
        if self.run.turn.files.is_cut_short:
            notes.append("Not kept: files that were too many or too deep to list. Deletions may be missing too.")
        last = self.run.work.turns[-1].step
        if last < len(self.run.result.steps):
            notes.append(f"Not kept: the work after step {last}.")
        return notes


def as_bytes(name: str) -> bytes:
    """A name or a link's target, as the sandbox had it."""
    try:
        return name.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise snapshots.Damaged("The kept work has a name that no file could have, so it is damaged.") from None


def _unless_folder(entry: Entry) -> Entry | None:
    return None if entry.kind in (Kind.FOLDER, Kind.GONE) else entry


def _essence(entry: Entry) -> tuple[object, ...] | None:
    """A new time or owner alone is no change."""
    return _unless_folder(entry) and (entry.kind, entry.mode, entry.content)


@functools.lru_cache(maxsize=2)
def _built_state(folder: str | None) -> Source | None:
    """It is in a cache, which may have been cleaned since, or be on another machine."""
    if folder and Path(folder).is_dir():
        built = snapshots.Built(Path(folder))
        with contextlib.suppress(snapshots.Damaged):
            return Source.read(built.store, built.elsewhere(), built.workdir())
    return None

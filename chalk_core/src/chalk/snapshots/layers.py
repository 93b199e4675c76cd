"""A snapshot's entries, as they are stored. Neither a sandbox nor a folder of runs is believed."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from chalk.protocol.errors import Fault
from chalk.protocol.files import BATCH, MAX_PATH, Entry, Kind
from chalk.snapshots.contents import ContentStore, Damaged

_DIGEST = re.compile(r"[0-9a-f]{64}")
_ODD_PATH = re.compile(r"\0|/\.{0,2}(/|\Z)|\A[^/]|\A\Z|[\ud800-\udc7f\udd00-\udfff]")
_TYPES = (str, str, int, int, int, int, str, str, bool, bool, int)
_KINDS = frozenset(Kind)
_MOST_NAMED = 10


@dataclass
class Page:
    """Up to a batch of entries. Their times stand apart, so that runs with the same files share the rest."""

    digest: str
    times: list[int]


@dataclass
class Layer:
    """What a sandbox's files gained or lost since a base, or since an earlier layer."""

    pages: list[Page] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)
    """The first few files whose contents passed the limit."""
    too_large_count: int = 0
    is_cut_short: bool = False
    """Whether there were too many entries, or some too deep, to list them all."""
    lost: list[str] = field(default_factory=list)
    """The names of the processes that were alive. A snapshot holds none."""

    @classmethod
    def of(cls, store: ContentStore, entries: Iterable[Entry]) -> "Layer":
        layer = cls()
        listed = list(entries)
        for start in range(0, len(listed), BATCH):
            layer.add_page(store, listed[start : start + BATCH])
        return layer

    def add_page(self, store: ContentStore, entries: Sequence[Entry]) -> int:
        """Store `entries`, and give the bytes that they take."""
        if not entries:
            return 0
        listing = json.dumps([entry[:-1] for entry in entries]).encode()
        self.pages.append(Page(store.add(listing), [entry.mtime_ns for entry in entries]))
        return len(listing)

    def note_too_large(self, entry: Entry) -> None:
        self.too_large_count += 1
        if len(self.too_large) < _MOST_NAMED:
            self.too_large.append("a file of root's" if entry.is_private else entry.path)

    def what_is_missing(self) -> list[str]:
        """For a person, and empty if the layer is whole."""
        missing = list(self.too_large)
        if self.too_large_count > len(missing):
            missing.append(f"{self.too_large_count - len(missing)} more files")
        if self.is_cut_short:
            missing.append("files that were too many or too deep to list")
        return missing

    def batches(self, store: ContentStore, only: Callable[[str], bool] | None = None) -> Iterator[list[Entry]]:
        """With `only`, just the paths that it accepts. Checking the others would take most of the time."""
        for page in self.pages:
            if not _DIGEST.fullmatch(page.digest):
                raise Damaged(f"A list of files in {store.folder} has an impossible name.")
            stored = store.read(page.digest, "a list of files")
            try:
                listed = zip(json.loads(stored), page.times, strict=True)
                yield checked([[*fields, time] for fields, time in listed if only is None or only(fields[0])])
            except (AttributeError, Fault, LookupError, TypeError, ValueError):
                raise Damaged(f"A list of files in {store.folder} is damaged.") from None


def merged(store: ContentStore, *layers: Layer, only: Callable[[str], bool] | None = None) -> dict[str, Entry]:
    """The latest entry for each path."""
    return {entry.path: entry for layer in layers for batch in layer.batches(store, only) for entry in batch}


def without(entries: Mapping[str, Entry], paths: Collection[str]) -> dict[str, Entry]:
    """With the base's own at `paths`. What was deleted beside them from a folder of the image comes back too."""
    rest = {path: entry for path, entry in entries.items() if path not in paths}
    for folder in {path.rpartition("/")[0] for path in paths} & rest.keys():
        rest[folder] = rest[folder]._replace(keeps=None)
    return rest


def checked(batch: Sequence[Any]) -> list[Entry]:
    """Entries with plain absolute paths, and digests that can name nothing but a content."""
    if len(batch) > BATCH or not all(map(_is_sound, batch)):
        raise Fault("The sandbox sent a malformed list of files.")
    return [Entry(*fields) for fields in batch]


def _is_sound(fields: object) -> bool:
    if not isinstance(fields, list) or len(fields) != len(Entry._fields):
        return False
    entry = Entry(*fields)
    if tuple(map(type, (*entry[:8], *entry[9:]))) != _TYPES or entry.kind not in _KINDS:
        return False
    if entry.keeps is not None and not (type(entry.keeps) is list and all(type(name) is str for name in entry.keeps)):
        return False
    if entry.kind == Kind.FILE and entry.content and not _DIGEST.fullmatch(entry.content):
        return False
    is_short = max(len(entry.path), len(entry.content), len(entry.same_as)) <= 2 * MAX_PATH
    return is_short and min(entry.size, entry.uid, entry.gid) >= 0 and not _ODD_PATH.search(entry.path)

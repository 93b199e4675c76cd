"""A sandbox's files at one time, as far as the layers of a snapshot tell."""

from collections.abc import Iterator, Mapping

from chalk.sdk import snapshots

Entry = snapshots.Entry
Kind = snapshots.Kind


class Listing:
    """One layer's entries, and what they imply for the paths that they do not name."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries
        self._keeps = {path: set(entry.keeps) for path, entry in entries.items() if entry.keeps is not None}

    def find(self, path: str) -> Entry | None:
        """Its entry, which may say that it is gone. None means that it is as the layer below has it."""
        if path in self.entries:
            return self.entries[path]
        folder = path
        while folder:
            folder, _, name = folder.rpartition("/")
            above = self.entries.get(folder)
            if above is None:
                continue
            is_kept = folder not in self._keeps or name in self._keeps[folder]
            return None if above.kind == Kind.FOLDER and is_kept else Entry(path, Kind.GONE)
        return None


class Tree:
    """Listings, with the latest first. Below the last lies the image, which is not known here."""

    def __init__(self, *listings: Listing) -> None:
        self.listings = listings

    def find(self, path: str) -> Entry | None:
        """None means that only the image can tell."""
        return next(self._findings(path), None)

    def knows_all_in(self, folder: str) -> bool:
        return any(entry.kind != Kind.FOLDER or entry.keeps == [] for entry in self._findings(folder))

    def _findings(self, path: str) -> Iterator[Entry]:
        return filter(None, (listing.find(path) for listing in self.listings))

    def paths(self) -> set[str]:
        return {path for listing in self.listings for path in listing.entries}

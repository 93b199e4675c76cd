"""What a task's `build_cmd` made, as a folder of the cache."""

from collections.abc import Sequence
from pathlib import Path

from chalk.protocol import layout
from chalk.protocol.files import BATCH, Entry, Tops
from chalk.runtime.cache import cached
from chalk.snapshots.contents import FOLDER, ContentStore
from chalk.snapshots.layers import Layer, merged
from chalk.snapshots.records import read_record, write_record
from chalk.snapshots.unpacking import unpack

_TEMPORARY = ("/tmp", "/var/tmp", "/dev", "/run", "/.chalk")


class Built:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = ContentStore(folder / FOLDER)
        self.packages = folder / "packages"
        """Every sandbox gets this read-only, at `layout.BUILT`."""

    def workdir(self) -> Layer:
        return read_record(self.folder / "workdir.json", Layer)

    def elsewhere(self) -> Layer:
        """What it changed outside the working directory, as in an image's home."""
        return read_record(self.folder / "elsewhere.json", Layer)

    def fill(self, snapshot: Layer, workdir: str) -> None:
        """Sort the entries of the build's snapshot, whose contents are in `store`, by how each reaches a run."""
        entries = merged(self.store, snapshot).values()
        self.packages.mkdir(mode=0o755)
        unpack(self.store, entries, layout.BUILT, self.packages, links=True)
        inside = Tops([workdir])
        not_elsewhere = Tops([workdir, *_TEMPORARY])
        self._write("workdir.json", [entry for entry in entries if inside.holds(entry.path)])
        self._write("elsewhere.json", [entry for entry in entries if not not_elsewhere.holds(entry.path)])

    def _write(self, name: str, entries: Sequence[Entry]) -> None:
        layer = Layer()
        for start in range(0, len(entries), BATCH):
            layer.add_page(self.store, entries[start : start + BATCH])
        write_record(self.folder / name, layer)

    def unpacked_workdir(self, workdir: str, first_id: int) -> Path:
        """The working directory as real files, for a backend to overlay. It blocks."""

        def build(folder: Path) -> None:
            entries = merged(self.store, self.workdir()).values()
            unpack(self.store, entries, workdir, folder, links=True, first_id=first_id)

        # A build that is made again under the same name may have other files.
        key = (self.folder.name, (self.folder / "workdir.json").stat().st_mtime_ns, first_id)
        return cached("workdir", key, build, keep_modes=True)

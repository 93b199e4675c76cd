"""Taking a snapshot out of a sandbox, and putting one into another. It needs nothing of a backend but the channel."""

import asyncio
import json
from collections.abc import Iterator, Sequence

from chalk.engine.sandbox import Sandbox
from chalk.protocol.channel import Stream
from chalk.protocol.decoding import decode
from chalk.protocol.errors import Fault, RemoteFault, Transient
from chalk.protocol.files import BATCH, MAX_ENTRIES, Contents, Entry, Kind, send_contents
from chalk.protocol.requests import MarkBase, Part, RestoreFiles, SnapshotBatch, TakeSnapshot
from chalk.snapshots.contents import ContentStore, Damaged
from chalk.snapshots.layers import Layer, checked

_PATIENCE_S = 900
_LEFT_FREE = 1 << 30
_MOST_LIST_BYTES = 256 << 20
_MOST_LOST = 20


async def mark_base(sandbox: Sandbox) -> None:
    """From now on, the sandbox's snapshots hold what differs from its present files."""
    await sandbox.ask(MarkBase(), _PATIENCE_S, "list its files")


async def take(
    sandbox: Sandbox,
    store: ContentStore,
    max_bytes: int,
    *,
    part: Part = Part.WHOLE,
    paths: Sequence[str] | None = None,
    with_shells: bool = False,
    is_late: bool = False,
    max_entries: int = MAX_ENTRIES,
) -> Layer:
    """Store what differs from the base, or only what does at `paths`. The layer names what passed `max_bytes`.

    `is_late` is for `Part.SETUP` once the student has acted: a file that has changed since is then left out.
    """
    taking = _Taking(store, max_bytes, part, is_late)
    request = TakeSnapshot(part, max_bytes, paths, with_shells, max_entries)
    async with sandbox.converse(request, _PATIENCE_S, "send a snapshot") as stream:
        for _ in range(3 * max_entries // BATCH):  # There are also entries for what has gone.
            if await taking.receive_batch(stream):
                return taking.layer
    raise Fault("The sandbox sent too long a list of files.")


async def list_changes(sandbox: Sandbox, paths: Sequence[str]) -> dict[str, Entry] | None:
    """What differs from the base at `paths`, with no file read. None if that is too much to list."""
    entries: list[Entry] = []
    list_bytes = 0
    request = TakeSnapshot(Part.WHOLE, 0, paths, False, MAX_ENTRIES)
    async with sandbox.converse(request, _PATIENCE_S, "list its files") as stream:
        while list_bytes < _MOST_LIST_BYTES:
            message = await stream.receive_json()
            list_bytes += len(json.dumps(message))
            batch = decode(SnapshotBatch, message)
            await stream.send_json([])
            if batch.is_cut_short:
                return None
            entries += checked(batch.entries)
            if batch.is_last:
                return {entry.path: entry for entry in entries}
    return None


class _Taking:
    def __init__(self, store: ContentStore, max_bytes: int, part: Part, is_late: bool) -> None:
        self.layer = Layer()
        self._store = store
        self._bytes_left = max_bytes
        self._list_bytes = 0
        self._part = part
        self._is_late = is_late
        self._too_large: set[str] = set()

    async def receive_batch(self, stream: Stream) -> bool:
        """Say whether it was the last."""
        batch = decode(SnapshotBatch, await stream.receive_json())
        entries = checked(batch.entries)
        wanted = [index for index, entry in enumerate(entries) if self._wants(entry)]
        if wanted and self._store.free_bytes() - sum(entries[index].size for index in wanted) < _LEFT_FREE:
            raise Transient(f"The disk that holds {self._store.folder} has less than 1 GiB free.")
        await stream.send_json(wanted)
        contents = Contents(stream)
        for number, index in enumerate(wanted, 1):
            digest = await self._receive_content(contents, entries[index].size)
            if not self._is_late:  # A process may have written to the file since it was listed.
                entries[index] = entries[index]._replace(content=digest)
            if number % 20 == 0:
                await asyncio.sleep(0)
        if self._part is not Part.SETUP:  # The digest of a file of setup's shows whether it has been made again.
            entries = [entry._replace(content="") if entry.path in self._too_large else entry for entry in entries]
        self._list_bytes += self.layer.add_page(self._store, entries)
        if self._list_bytes > _MOST_LIST_BYTES:
            raise Fault("The sandbox sent too long a list of files.")
        self.layer.is_cut_short = batch.is_cut_short
        self.layer.lost = sorted({name[:100] for name in batch.lost})[:_MOST_LOST]
        if not batch.is_last:
            await asyncio.sleep(0)
        return batch.is_last

    def _wants(self, entry: Entry) -> bool:
        """What the store has already counts against the limit too, so that each run keeps the same."""
        if entry.kind != Kind.FILE or (entry.same_as and entry.content and entry.same_as not in self._too_large):
            return False
        if not entry.content or entry.same_as or entry.size > self._bytes_left:
            self._too_large.add(entry.path)
            self.layer.note_too_large(entry)
            return False
        self._bytes_left -= entry.size
        return not self._store.has(entry.content)

    async def _receive_content(self, contents: Contents, size: int) -> str:
        with self._store.adding() as content:
            while size:
                chunk = await contents.read(size)
                content.write(chunk)
                size -= len(chunk)
        return content.digest


async def restore(
    sandbox: Sandbox,
    store: ContentStore,
    layers: Sequence[Layer],
    *,
    paths: Sequence[str] | None = None,
    with_attributes: bool = False,
    is_turn: bool = False,
) -> None:
    """Make the sandbox's files its base with `layers` on top, or only those at `paths`.

    A file that was too large to keep is absent. Anything else that is wrong raises `Damaged`.
    """
    if any(layer.is_cut_short for layer in layers):
        raise Damaged("The snapshot is incomplete, as the sandbox had too many files, or some too deep.")
    files: dict[str, Entry] = {}
    request = RestoreFiles(paths, with_attributes, is_turn)
    try:
        async with sandbox.converse(request, _PATIENCE_S, "take in a snapshot") as stream:
            for batch in (batch for layer in layers for batch in layer.batches(store)):
                entries = [_as_restored(entry) for entry in batch]
                files |= {entry.path: entry for entry in entries if entry.kind == Kind.FILE}
                await stream.send(json.dumps(entries).encode())
                await asyncio.sleep(0)
            await stream.send(b"")
            needed = decode(list[str], await stream.receive_json())
            if not files.keys() >= set(needed):
                raise Fault("The sandbox asked for a file that the snapshot does not have.")
            await send_contents(stream, (_content_of(files[path], store) for path in needed))
            await stream.receive_json()
    except RemoteFault as error:
        raise Damaged(f"The snapshot cannot be restored. {error}") from error


def _as_restored(entry: Entry) -> Entry:
    if entry.kind == Kind.FILE and not entry.content:
        return Entry(entry.path, Kind.GONE)
    return entry


def _content_of(entry: Entry, store: ContentStore) -> Iterator[bytes]:
    size = 0
    for chunk in store.chunks(entry.content, entry.path):
        size += len(chunk)
        yield chunk
    if size != entry.size:
        raise Damaged(f"The snapshot's {entry.path} is not of the size that it was listed with.")

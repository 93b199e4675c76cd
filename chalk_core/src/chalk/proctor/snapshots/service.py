"""Answers the host's requests about snapshots."""

import contextlib
import json
import math
import os
from collections.abc import Iterator

from chalk.author import store
from chalk.author.task import Task
from chalk.proctor import census
from chalk.proctor.authors_code import on_authors_thread
from chalk.proctor.shells import shells
from chalk.proctor.snapshots import ports
from chalk.proctor.snapshots.attributes import Attributes
from chalk.proctor.snapshots.base import Base
from chalk.proctor.snapshots.descriptors import keeping_logs_at_their_ends
from chalk.proctor.snapshots.restoring import Restoration
from chalk.proctor.snapshots.scanning import FullScan, Scan
from chalk.proctor.snapshots.turns import TurnsChanges
from chalk.proctor.student import demotes, seat
from chalk.protocol import layout
from chalk.protocol.channel import Stream
from chalk.protocol.errors import Fault
from chalk.protocol.files import BATCH, Contents, Entry, Kind, send_contents
from chalk.protocol.requests import MarkBase, Part, RestoreFiles, SnapshotBatch, TakeSnapshot

# The host may ask for the state after setup only once the student has changed it.
_REMEMBERED_BYTES = 1 << 20
_REMEMBERED_WORK = 4 << 20  # This much is not read a second time, to be sent.


class Snapshots:
    def __init__(self) -> None:
        self._base: Base | None = None
        self._setup: Scan | None = None
        self._attributes: Attributes | None = None
        self._turn: TurnsChanges | None = None

    @property
    def base(self) -> Base:
        assert self._base, "the base has not been marked"
        return self._base

    async def mark_base(self, _: MarkBase | None = None) -> None:
        self._base = Base(seat.started_ns)

    def follow(self, task: Task) -> None:
        self._attributes = Attributes(task)
        if demotes():  # A student that is root could have put anything in the store.
            self._turn = TurnsChanges(self._attributes)

    @contextlib.contextmanager
    def leaving_out_the_judges(self) -> Iterator[None]:
        """What `steps` and the judges' checks leave behind is not kept, so that today's judges can make their own."""
        assert self._attributes
        attributes = set(self._attributes.values())
        names = set(_names_in_root_data())
        yield
        self._attributes.left_out |= self._attributes.values().keys() - attributes
        self._attributes.mark_originals()
        self.base.mounts.left_out |= {f"{layout.ROOT_DATA}/{name}" for name in set(_names_in_root_data()) - names}

    def mark_setup(self) -> None:
        self._save_attributes()
        ports.save()
        self._setup = Scan(self.base, math.inf, remembered_bytes=_REMEMBERED_BYTES)
        self.mark_start_of_turn()

    def mark_start_of_turn(self) -> None:
        if self._setup and self._turn:
            self._turn.mark_start()

    def mark_start_of_episodes_turn(self) -> None:
        if self._attributes:
            self._attributes.mark_originals()  # `play` may hold any of them in a local variable.
        self.mark_start_of_turn()

    def _save_attributes(self) -> None:
        if self._attributes:
            self._attributes.save()

    async def take(self, request: TakeSnapshot, stream: Stream) -> None:
        if request.with_shells:
            await shells.save()
        scan, entries = await on_authors_thread(lambda: self._list(request))
        alive = (each for each in census.processes() if each.pid != 1 and not each.is_a_services)
        lost = [each.name for each in alive if not shells.has(each.pid)]
        for start in range(0, len(entries) or 1, BATCH):
            batch = entries[start : start + BATCH]
            is_last = start + BATCH >= len(entries)
            await stream.send_json(SnapshotBatch(list(batch), is_last, scan.is_cut_short, lost))
            wanted = await stream.receive_json()
            await send_contents(stream, (scan.read(batch[index]) for index in wanted))

    def _list(self, request: TakeSnapshot) -> tuple[Scan, list[Entry]]:
        if request.part == Part.SETUP:
            assert self._setup, "the state after setup has not been marked"
            return self._setup, list(self._setup.entries.values())
        if request.part == Part.WITH_BASE:
            full = FullScan(self.base, request.max_bytes, paths=request.paths)
            return full, list(full.entries.values())
        self._save_attributes()
        if request.part == Part.WHOLE or not self._setup:
            scan = Scan(self.base, request.max_bytes, paths=request.paths, max_entries=request.max_entries)
            return scan, list(scan.entries.values())
        if self._turn:
            self._turn.save()
        before = self._setup.entries
        scan = Scan(self.base, request.max_bytes, earlier=before, remembered_bytes=_REMEMBERED_WORK)
        changed = [entry for path, entry in scan.entries.items() if before.get(path) != entry]
        if not scan.is_cut_short:
            gone = (entry for path, entry in before.items() if path not in scan.entries)
            changed += [Entry(entry.path, Kind.GONE, is_private=entry.is_private) for entry in gone]
        return scan, changed

    async def restore(self, request: RestoreFiles, stream: Stream) -> None:
        stored = store.stored_files()
        with contextlib.ExitStack() as stack:
            if request.is_turn and self._turn:
                stack.enter_context(self._turn.taking_only_these())
            if request.with_attributes:
                stack.enter_context(keeping_logs_at_their_ends())
            await self._restore_files(request, stream)
        if request.with_attributes and self._attributes:
            store.dropped.update(stored - store.stored_files())
            await on_authors_thread(self._attributes.load)
            await ports.relay_saved()
            shells.offer_saved_state()
        await stream.send_json(None)

    async def _restore_files(self, request: RestoreFiles, stream: Stream) -> None:
        entries: dict[str, Entry] = {}
        while batch := await stream.receive():
            entries |= {fields[0]: Entry(*fields) for fields in json.loads(batch)}
        try:
            restoration = Restoration(self.base, entries, request.paths)
            files = await on_authors_thread(restoration.make_all_but_contents)
            await stream.send_json([entry.path for entry in files])
            contents = Contents(stream)
            for entry in files:
                await restoration.write(entry, contents)
            await on_authors_thread(restoration.finish)
        except OSError as error:
            raise Fault(f"{error.filename or 'A file'} cannot be put back: {error.strerror}.") from None


def _names_in_root_data() -> list[str]:
    return os.listdir(layout.ROOT_DATA) if os.path.isdir(layout.ROOT_DATA) else []

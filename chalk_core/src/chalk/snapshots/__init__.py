"""Snapshots: what a sandbox's files have gained or lost since a base. `chalk.proctor.snapshots` is the other end."""

from chalk.protocol.files import Entry, Kind, Tops
from chalk.protocol.requests import Part
from chalk.snapshots.built import Built
from chalk.snapshots.contents import FOLDER, ContentStore, Damaged
from chalk.snapshots.kept import WORK, KeptTurn, KeptWork
from chalk.snapshots.layers import Layer, merged, without
from chalk.snapshots.records import read_record, write_record
from chalk.snapshots.transfer import list_changes, mark_base, restore, take
from chalk.snapshots.unpacking import unpack

__all__ = [
    "FOLDER",
    "WORK",
    "Built",
    "ContentStore",
    "Damaged",
    "Entry",
    "KeptTurn",
    "KeptWork",
    "Kind",
    "Layer",
    "Part",
    "Tops",
    "list_changes",
    "mark_base",
    "merged",
    "read_record",
    "restore",
    "take",
    "unpack",
    "without",
    "write_record",
]  # fmt: skip

"""The sandbox's mounts, as the kernel lists them."""

import os
import re
from typing import NamedTuple

_ESCAPE = re.compile(r"\\([0-7]{3})")


class MountedFileSystem(NamedTuple):
    point: str
    kind: str
    device: int
    is_read_only: bool


def read_mount_table() -> list[MountedFileSystem]:
    with open("/proc/self/mountinfo", "rb") as table:
        return [_parse(os.fsdecode(line).split(" ")) for line in table]


def _parse(fields: list[str]) -> MountedFileSystem:
    major, minor = fields[2].split(":")
    return MountedFileSystem(
        point=_ESCAPE.sub(lambda digits: chr(int(digits[1], 8)), fields[4]),
        kind=fields[fields.index("-") + 1],
        device=os.makedev(int(major), int(minor)),
        is_read_only=fields[5].startswith("ro"),
    )

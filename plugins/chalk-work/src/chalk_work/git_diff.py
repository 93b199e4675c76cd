"""Git's patch for each of many files. They go straight into a scratch repository, so no name touches the disk."""

import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chalk.sdk import Fault, Unavailable, snapshots

_BIG_FILE = "2m"
"""Git compares no lines in a larger file, and writes it as it does a binary one."""


class Blob(NamedTuple):
    mode: bytes
    content: bytes


class Pair(NamedTuple):
    """The two sides differ."""

    name: bytes
    old: Blob | None
    new: Blob | None


def patches_of(pairs: Sequence[Pair], *flags: str) -> list[bytes]:
    """One for each pair. `flags` are those of `git diff-tree`."""
    if not pairs:
        return []
    olds = _commit(b"old", [(pair.name, pair.old) for pair in pairs])
    news = _commit(b"new", [(pair.name, pair.new) for pair in pairs])
    with tempfile.TemporaryDirectory(prefix="chalk-diff-") as folder:
        _git(folder, "init", "--bare", "--template=")
        _git(folder, "fast-import", "--depth=0", input=b"".join([*olds, *news]))
        whole = _git(folder, "diff-tree", "--patch", *flags, "old", "new")
    patches = _split(whole)
    if len(patches) != len(pairs):
        raise snapshots.Damaged("The kept work lists files that cannot exist together, so it is damaged.")
    by_name = dict(zip(sorted(pair.name for pair in pairs), patches, strict=True))
    return [by_name[pair.name] for pair in pairs]


def _commit(branch: bytes, files: Sequence[tuple[bytes, Blob | None]]) -> Iterator[bytes]:
    yield b"commit refs/heads/%s\ncommitter Chalk <> 0 +0000\ndata 0\n" % branch
    for name, blob in files:
        if blob:
            quoted = re.sub(rb"[^\w/.-]", lambda byte: b"\\%03o" % ord(byte[0]), name)
            yield b'M %s inline "%s"\ndata %d\n' % (blob.mode, quoted, len(blob.content))
            yield blob.content


def _split(whole: bytes) -> list[bytes]:
    """A file that has become a link has two parts, under the same first line."""
    parts = re.split(rb"(?m)^(?=diff --git )", whole)[1:]
    return [b"".join(same) for _, same in itertools.groupby(parts, lambda part: part[: part.index(b"\n")])]


def _git(folder: str, *words: str, input: bytes = b"") -> bytes:
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": folder, "GIT_CONFIG_NOSYSTEM": "1"}
    settings = (f"core.bigFileThreshold={_BIG_FILE}", "core.compression=1", "core.ignoreCase=false")
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *words]
    try:
        ran = subprocess.run(command, input=input, capture_output=True, cwd=folder, env=env)
    except FileNotFoundError:
        raise Unavailable("Chalk compares files with git, which is not on the PATH. Install it.") from None
    if ran.returncode:
        raise Fault(f"Git could not compare the files: {ran.stderr.decode(errors='replace')[:500]}")
    return ran.stdout

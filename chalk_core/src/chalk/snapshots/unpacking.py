"""Writing a snapshot's files into a folder of the host. Nothing that an entry says can lead outside that folder."""

import contextlib
import errno
import os
from collections.abc import Iterable
from pathlib import Path

from chalk.protocol.files import Entry, Kind
from chalk.snapshots.contents import ContentStore

_IDS = 65536


def unpack(
    store: ContentStore,
    entries: Iterable[Entry],
    top: str,
    folder: Path,
    *,
    links: bool = False,
    first_id: int | None = None,
) -> list[Entry]:
    """Write the entries below `top` into `folder`, which is empty. Give those that were left out.

    Pipes, setuid bits and files with no content always stay out, and links do unless `links`. With `first_id`, which
    needs root, each entry keeps its mode, and its owner counted from that id. Otherwise all is the user's to read.
    """
    # Each entry is made anew in a folder that was made here, so no link is ever followed.
    made = {top.rstrip("/"): str(folder)}
    taken = set()
    left_out = []
    finished = []
    for entry in sorted(entries, key=lambda entry: entry.path):
        if entry.kind == Kind.GONE or not entry.path.startswith(f"{top.rstrip('/')}/"):
            continue
        parent, _, name = entry.path.rpartition("/")
        path = f"{made.get(parent)}/{name}"
        if parent not in made or path in taken or not _make(store, entry, path, links):
            left_out.append(entry)
            continue
        taken.add(path)
        finished.append((path, entry))
        if entry.kind == Kind.FOLDER:
            made[entry.path] = path
    for path, entry in reversed(finished):
        _set_attributes(path, entry, first_id)
    return left_out


def _make(store: ContentStore, entry: Entry, path: str, links: bool) -> bool:
    is_kept_file = entry.kind == Kind.FILE and entry.content and store.has(entry.content)
    try:
        if entry.kind == Kind.FOLDER:
            os.mkdir(path)
        elif entry.kind == Kind.LINK and links:
            os.symlink(entry.content, path)
        elif is_kept_file:
            with open(path, "xb") as file:
                file.writelines(store.chunks(entry.content, entry.path))
        else:
            return False
    except ValueError:
        return False
    except OSError as error:
        # The path may be too long here, or differ from another only in case.
        if error.errno not in (errno.ENAMETOOLONG, errno.EEXIST, errno.EILSEQ):
            raise
        return False
    return True


def _set_attributes(path: str, entry: Entry, first_id: int | None) -> None:
    mode = entry.mode & 0o1777
    if first_id is None:
        mode = 0o755 if entry.kind == Kind.FOLDER or mode & 0o100 else 0o644
    else:
        os.lchown(path, first_id + entry.uid % _IDS, first_id + entry.gid % _IDS)
    with contextlib.suppress(OverflowError):
        os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
    if entry.kind != Kind.LINK:
        os.chmod(path, mode)

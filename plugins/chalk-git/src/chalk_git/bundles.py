"""Taking a bundle from a sandbox. Its objects wait in quarantine until every check has passed."""

import hashlib
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from chalk.sdk import ChalkError
from chalk_git.contents import GITLINK
from chalk_git.git import Git, GitError, nul_fields, object_format
from chalk_git.repository import Repository

MAX_BUNDLE = 512 << 20
_MAX_HEADER = 1 << 16
_SPARE_ENTRIES = 50_000
_ENTRY_SIZE = 500  # bytes in a listing, far above the usual
_HEADER = re.compile(
    rb"# v[23] git bundle\n(?:@object-format=\w+\n)?-(?P<base>[0-9a-f]+)(?: .*)?\n(?P<tip>[0-9a-f]{40,64}) HEAD\n\n"
)
_COMMIT = re.compile(
    r"tree \w+\nparent (?P<parent>\w+)\nauthor (?P<author>.*>) \d+ \S+\ncommitter (?P=author) \d+ \S+\n\n"
    r"(?P<message>(?s:.*))"
)


class Refused(ChalkError):
    """What came out of the sandbox is not what was asked for. The repository is unchanged."""


@dataclass(frozen=True)
class Change:
    path: str
    old: str | None
    """The blob's id before, or None for a new file."""
    new: str | None
    mode: str
    """The new mode; or that of a submodule, if one was there before."""


@dataclass(frozen=True)
class Work:
    """A commit from a sandbox that the repository now holds. No branch points at it yet."""

    commit: str
    changes: list[Change]


def receive(repository: Repository, bundle: Path, base: str, message: str, files: int = 0) -> Work:
    """Take a bundle that holds one commit on top of `base`, by the user and with `message`.

    `files` is how many the project has, by which the commit's size is judged.
    """
    with (
        open(bundle, "rb", buffering=0) as file,
        tempfile.TemporaryDirectory(prefix="tmp_objdir-chalk-", dir=repository.objects) as quarantine,
    ):
        tip = _read_header(file, base)
        Path(quarantine, "info").mkdir()
        Path(quarantine, "info/alternates").write_text("..\n", encoding="ascii")
        git = Git(
            repository.root,
            GIT_OBJECT_DIRECTORY=quarantine,
            GIT_ALLOC_LIMIT=str(2 * MAX_BUNDLE),
            GIT_INDEX_FILE=f"{quarantine}/no-index",  # `diff-tree` would read all of the user's, to no purpose.
        )
        try:
            git.read("unpack-objects", "-q", "--strict", stdin=file)
            # The listing begins while the commit is read.
            with git.start("ls-tree", "-rtz", "--name-only", tip, stderr=subprocess.DEVNULL) as listing:
                _check_commit(git.read("cat-file", "commit", tip), base, repository.author, message)
                _check_size(listing, 2 * files + _SPARE_ENTRIES)
        except GitError as error:
            raise Refused(f"The bundle is malformed. {error}") from None
        work = Work(tip, changes_between(git, base, tip))
        _move_out_of_quarantine(Path(quarantine), repository.objects)
    return work


def changes_between(git: Git, old: str, new: str) -> list[Change]:
    listing = git("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new, "--")
    fields = nul_fields(listing)
    changes = []
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, mode, before, after, status = about.removeprefix(":").split()
        if old_mode == GITLINK:
            mode = GITLINK
        if status == "A":
            changes.append(Change(path, None, after, mode))
        elif status == "D":
            changes.append(Change(path, before, None, mode))
        else:
            changes.append(Change(path, before, after, mode))
    return changes


def blob_id(content: bytes, *, like: str) -> str:
    """The id that git gives `content`, in the repository that `like` is an id of."""
    blob = b"blob %d\0%s" % (len(content), content)
    return hashlib.new(object_format(like), blob).hexdigest()


def _read_header(file: IO[bytes], base: str) -> str:
    """The bundle's commit. The file is left at the start of its pack."""
    header = _HEADER.match(file.read(_MAX_HEADER))
    if not header or header["base"].decode() != base:
        raise Refused(f"The bundle is malformed, or does not descend from {base[:12]}.")
    file.seek(header.end())
    return header["tip"].decode()


def _check_commit(content: bytes, base: str, author: tuple[str, str], message: str) -> None:
    commit = _COMMIT.fullmatch(content.decode(errors="replace"))
    if not commit or commit["parent"] != base:
        raise Refused(f"The bundle is not one commit on top of {base[:12]}.")
    name, email = author
    authors = (f"{name} <{email}>", f"{name.strip('., ')} <{email}>")  # before 2.42, git drops the dot of "Jr."
    if commit["author"] not in authors or commit["message"].strip() != message.strip():
        raise Refused("The bundle's commit has another author or message than Chalk gave it.")


def _check_size(listing: "subprocess.Popen[bytes]", max_entries: int) -> None:
    """A few small trees can name billions of files. `diff-tree` would hold them all, where `ls-tree` streams."""
    assert listing.stdout
    entries = 0
    size = 0
    while chunk := listing.stdout.read(1 << 16):
        entries += chunk.count(0)
        size += len(chunk)
        if entries > max_entries or size > max_entries * _ENTRY_SIZE:
            listing.kill()
            break
    if listing.wait():
        raise Refused(f"The commit has over {max_entries} files and folders. Have git ignore what was generated.")


def _move_out_of_quarantine(quarantine: Path, objects: Path) -> None:
    for folder in quarantine.glob("[0-9a-f][0-9a-f]"):
        try:
            folder.rename(objects / folder.name)
        except OSError:  # The repository has a folder of that name.
            for loose in folder.iterdir():
                target = objects / folder.name / loose.name
                if not target.exists():
                    loose.rename(target)

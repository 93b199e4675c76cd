"""Git LFS, whose commits hold a pointer in place of each large file. Nothing here needs the git-lfs program."""

import hashlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from chalk.sdk import Fault, Sandbox
from chalk_git.git import Git

_MAX_POINTER = 1024  # bytes, by LFS's specification
_POINTER = re.compile(rb"version https://git-lfs\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")


@dataclass(frozen=True)
class Pointer:
    oid: str
    size: int

    @property
    def place(self) -> str:
        """Where the content is, in a folder of LFS objects."""
        return f"{self.oid[:2]}/{self.oid[2:4]}/{self.oid}"


def objects_folder(git: Git, git_dir: Path) -> Path:
    return git_dir / (git.try_run("config", "--type=path", "lfs.storage") or "lfs") / "objects"


def pointers_among(git: Git, blobs: Mapping[str, str]) -> dict[str, Pointer]:
    """Those of these paths, given with their blobs' ids, that are pointers."""
    if not blobs:
        return {}
    sizes = git("cat-file", "--batch-check=%(objectsize)", input="\n".join(blobs.values()).encode()).split("\n")
    small = [path for path, size in zip(blobs, sizes, strict=True) if size.isdigit() and int(size) < _MAX_POINTER]
    wanted = "".join(f"{blobs[path]}\n" for path in small)
    batch = io.BytesIO(git.read("cat-file", "--batch=%(objectsize)", input=wanted.encode()))
    pointers = {}
    for path in small:
        content = batch.read(int(batch.readline()))
        batch.readline()
        found = _POINTER.fullmatch(content)
        if found:
            pointers[path] = Pointer(found[1].decode(), int(found[2]))
    return pointers


def copy(pointers: Iterable[Pointer], source: Path, target: Path) -> None:
    """Copy the content that one folder of objects has for these pointers to another."""
    for pointer in set(pointers):
        if (source / pointer.place).exists():
            (target / pointer.place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / pointer.place, target / pointer.place)


async def fetch(sandbox: Sandbox, pointer: Pointer, objects: Path) -> None:
    """Bring one object from the clone into the host's folder of them, if it is what its name says."""
    target = objects / pointer.place
    objects.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with tempfile.TemporaryDirectory(prefix="tmp_chalk-", dir=objects.parent) as scratch:
        draft = Path(scratch, pointer.oid)
        with open(draft, "wb") as file:
            limit = min(pointer.size, sandbox.spec.quota.disk)
            async for chunk in sandbox.read_chunks(f"/work/repo/.git/lfs/objects/{pointer.place}", max_bytes=limit):
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != pointer.oid:
            raise Fault(f"The LFS object {pointer.oid[:12]} does not match its pointer.")
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(draft, target)

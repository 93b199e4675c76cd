"""Files stored under their SHA-256, so that the runs of a batch share what they have in common."""

import contextlib
import hashlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from chalk.protocol.errors import Fault
from chalk.protocol.files import chunks_of

FOLDER = ".work"
_BUFFER = 1 << 13  # With a size given, `open` asks the kernel less.


class Damaged(Fault):
    """A snapshot is missing, incomplete or not as it was stored."""


class ContentStore:
    """It holds root's files too, so only its owner can enter it.

    With a `draft` folder, new contents wait there until `commit` or `discard`.
    """

    def __init__(self, folder: Path, draft: Path | None = None) -> None:
        self.folder = folder
        self._draft = draft
        self._places = [str(place) for place in (draft, folder) if place]

    @classmethod
    def beside(cls, run_dir: Path) -> "ContentStore":
        """The one that a run shares with the rest of its batch."""
        return cls(run_dir.resolve().parent / FOLDER)

    def has(self, digest: str) -> bool:
        return self._find(digest) is not None

    def size_of(self, digest: str) -> int | None:
        """None for a content that it lacks."""
        path = self._find(digest) if digest else None
        return os.lstat(path).st_size if path else None

    def _find(self, digest: str) -> str | None:
        for place in self._places:
            if os.access(f"{place}/{digest}", os.F_OK):
                return f"{place}/{digest}"
        return None

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder.parent).free

    def add(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not self.has(digest):
            with self.adding() as file:
                file.write(content)
        return digest

    @contextlib.contextmanager
    def adding(self) -> Iterator["NewContent"]:
        """It is named for the bytes that were really written, and appears whole or not at all."""
        place = self._places[0]
        path = f"{place}/unfinished-{secrets.token_hex(8)}"
        if not os.path.isdir(place):
            os.makedirs(place, mode=0o700, exist_ok=True)
        try:
            with open(path, "xb", buffering=_BUFFER) as file:
                content = NewContent(file)
                yield content
            os.rename(path, f"{place}/{content.digest}")
        except BaseException:
            Path(path).unlink(missing_ok=True)
            raise

    def chunks(self, digest: str, about: str) -> Iterator[bytes]:
        """A content, checked against its name once it has all been read. `about` says whose it is."""
        fd = self._open(digest, about)
        info = os.fstat(fd)
        found = hashlib.sha256()
        for chunk in chunks_of(fd, info.st_size if stat.S_ISREG(info.st_mode) else 0):
            found.update(chunk)
            yield chunk
        if found.hexdigest() != digest:
            raise Damaged(f"{self.folder / digest}, which holds {about}, is damaged.")

    def _open(self, digest: str, about: str) -> int:
        """A folder of runs may have come from someone else, with a link or a pipe in a content's place."""
        for place in self._places:
            try:
                return os.open(f"{place}/{digest}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            except FileNotFoundError:
                continue
            except OSError as error:
                raise Damaged(f"{place}/{digest}, which holds {about}, is damaged: {error.strerror}.") from None
        raise Damaged(f"{self.folder} lacks the content of {about}.")

    def read(self, digest: str, about: str) -> bytes:
        return b"".join(self.chunks(digest, about))

    def commit(self) -> None:
        if self._draft and self._draft.exists():
            self.folder.mkdir(mode=0o700, exist_ok=True)
            for name in os.listdir(self._draft):
                os.rename(self._draft / name, self.folder / name)

    def discard(self) -> None:
        if self._draft:
            shutil.rmtree(self._draft, ignore_errors=True)


class NewContent:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._hash = hashlib.sha256()

    def write(self, chunk: bytes | memoryview) -> None:
        self._hash.update(chunk)
        self._file.write(chunk)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

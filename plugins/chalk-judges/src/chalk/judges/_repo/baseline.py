"""The protected files as they were before the student started, with the hidden tests on top.

They are kept in one archive under `/root_data`, and not read from git, whose history is the student's to rewrite.
"""

import hashlib
import json
import os
import shutil
import stat
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple, Self

from chalk import ChalkError, SubmissionError
from chalk.judges._repo.changes import TemporaryChanges, in_students_files, walk
from chalk.judges._repo.protection import ProtectedPaths
from chalk.subprocess import as_student

_INDEX = "index.json"
_PYTHON = "python.json"
# Copies take the sandbox's memory and each run's time, and dependencies can be gigabytes.
_MAX_DEPENDENCY_BYTES = 128 << 20
_MAX_SOURCE = 2 << 20


class KeptFile(NamedTuple):
    """A file or a link. The archive has its content under the name `digest`, unless there was no space."""

    mode: int
    size: int
    digest: str
    is_dependency: bool = False
    is_hidden: bool = False


def keep(archive: Path, workdir: Path, protection: ProtectedPaths, files: Path | None, patch: str | None) -> None:
    """Write the archive. Once the space for copies is used up, a file gets a digest only."""
    bytes_left = shutil.disk_usage(archive.parent).free // 4
    with as_student():
        present = dict(walk(workdir))
        python = {path: _digest_of(workdir / path) for path, info in present.items() if _is_python(path, info)}
    found = {path: info for path, info in present.items() if protection.covers(path) and _is_kept(path, info)}
    entries: dict[str, KeptFile | None] = {}
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as copies:
        for path in sorted(found, key=lambda path: (protection.is_dependency(path), found[path].st_size)):
            info = found[path]
            is_dependency = protection.is_dependency(path)
            if is_dependency:
                bytes_left = min(bytes_left, _MAX_DEPENDENCY_BYTES)
            bytes_left -= info.st_size
            if bytes_left >= 0:
                digest = _add(copies, workdir / path)
            else:
                with as_student():
                    digest = _digest_of(workdir / path)
            entries[path] = KeptFile(info.st_mode, info.st_size, digest, is_dependency)
        with tempfile.TemporaryDirectory() as folder:
            for path in _lay_out_hidden_tests(Path(folder), workdir, files, patch):
                entries[path] = _hidden_entry(copies, Path(folder, path))
        copies.writestr(_INDEX, json.dumps(entries))
        copies.writestr(_PYTHON, json.dumps(python))


def _is_kept(path: str, info: os.stat_result) -> bool:
    return (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)) and not _is_bytecode(path)


def _is_python(path: str, info: os.stat_result) -> bool:
    """Whether it is a module of the repository's own."""
    is_source = stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_SOURCE
    return is_source and path.endswith(".py") and "-packages/" not in path


def _is_bytecode(path: str) -> bool:
    """Python would run planted bytecode in place of a restored file, so none is left for it to find."""
    return "/__pycache__/" in f"/{path}"


def delete_bytecode(changes: TemporaryChanges) -> None:
    """It would show the hidden tests to a later step."""
    for path in filter(_is_bytecode, changes.files()):
        with in_students_files():
            (changes.workdir / path).unlink()


def _digest_of(file: Path) -> str:
    if file.is_symlink():
        return hashlib.sha256(os.readlink(bytes(file))).hexdigest()
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _add(copies: zipfile.ZipFile, file: Path) -> str:
    digest = _digest_of(file)
    if digest in copies.NameToInfo:
        return digest
    if file.is_symlink():
        copies.writestr(digest, os.readlink(bytes(file)))
    else:
        copies.write(file, digest)
    return digest


def _hidden_entry(copies: zipfile.ZipFile, file: Path) -> KeptFile | None:
    """None stands for a file that the patch deletes."""
    if not os.path.lexists(file):
        return None
    info = file.lstat()
    return KeptFile(info.st_mode | 0o644, info.st_size, _add(copies, file), is_hidden=True)


def _lay_out_hidden_tests(folder: Path, workdir: Path, files: Path | None, patch: str | None) -> set[str]:
    """Fill `folder` with what `files` and `patch` bring, and give the paths that they touch."""
    touched = set()
    if files:
        shutil.copytree(files, folder, dirs_exist_ok=True)
        touched |= {str(file.relative_to(folder)) for file in folder.rglob("*") if not file.is_dir()}
    if patch:
        touched |= _apply(patch, folder, workdir)
    return touched


def _apply(patch: str, folder: Path, workdir: Path) -> set[str]:
    if not isinstance(patch, str):
        raise ChalkError(f"repo_tests needs the text of a diff as its `patch`, not a {type(patch).__name__}.")
    if not shutil.which("git"):
        raise ChalkError("repo_tests needs git in the image to apply its `patch`. Install git, or use `files`.")
    text = patch.removeprefix("\ufeff")
    if text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")  # git ends its own lines with LF, so an editor changed these.
    touched = set()
    for direction in ([], ["--reverse"]):  # A renamed file has one name in each.
        listed = _git_apply(text, folder, "--numstat", "-z", *direction)
        touched |= {os.path.normpath(line.split("\t", 2)[2]) for line in listed.split("\0") if line}
    for path in touched:
        if os.path.isabs(path) or path.split("/")[0] == "..":
            raise ChalkError(f"repo_tests cannot apply its `patch`: {path} is outside the working directory.")
        if os.path.lexists(workdir / path) and not os.path.lexists(folder / path):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(workdir / path, folder / path, follow_symlinks=False)
    _git_apply(text, folder, "--ignore-whitespace", "--whitespace=nowarn")
    return touched


def _git_apply(patch: str, folder: Path, *options: str) -> str:
    done = subprocess.run(
        ["git", "apply", *options],
        input=os.fsencode(patch if patch.endswith("\n") else patch + "\n"),
        cwd=folder,
        env={**os.environ, "GIT_CEILING_DIRECTORIES": str(folder.parent)},
        capture_output=True,
        check=False,
    )
    if done.returncode:
        raise ChalkError(f"repo_tests cannot apply its `patch`: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)


class Baseline:
    """An archive that `keep` wrote."""

    def __init__(self, archive: Path) -> None:
        self._copies = zipfile.ZipFile(archive)
        index = json.loads(self._copies.read(_INDEX))
        self._entries = {path: KeptFile(*fields) for path, fields in index.items() if fields}
        self._deleted = index.keys() - self._entries.keys()
        self.left_dependencies = False
        """Whether `restore` has left the dependencies as the student had them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._copies.close()

    def restore(self, changes: TemporaryChanges, protection: ProtectedPaths) -> list[str]:
        """Make the protected paths what they were. Gives those that the student had added, changed or deleted."""
        present = changes.files()
        changed = {
            path: entry
            for path, entry in self._entries.items()
            if path not in present or not self._is_unchanged(changes.workdir / path, present[path], entry)
        }
        # Dependencies that are half old and half new would not work, so all of them are put back or none.
        self.left_dependencies |= any(entry.is_dependency and not self._has_copy(entry) for entry in changed.values())
        undone = []
        for path in present:
            if path in self._deleted or _is_bytecode(path):
                changes.remove(path)
            elif self.left_dependencies and protection.is_dependency(path):
                continue
            elif path not in self._entries and protection.covers(path):
                changes.remove(path)
                undone.append(path)
        for path, entry in changed.items():
            if self._is_left(entry):
                continue
            if not self._has_copy(entry):
                raise SubmissionError(f"The student changed {path}, which belongs to the tests and cannot be put back.")
            changes.write(path, self._copies.read(entry.digest), entry.mode)
            if not entry.is_hidden:
                undone.append(path)
        return sorted(undone)

    def _has_copy(self, entry: KeptFile) -> bool:
        return entry.digest in self._copies.NameToInfo

    def _is_left(self, entry: KeptFile) -> bool:
        return entry.is_dependency and self.left_dependencies

    def _is_unchanged(self, file: Path, info: os.stat_result, entry: KeptFile) -> bool:
        if (info.st_mode, info.st_size) != (entry.mode, entry.size):
            return False
        with in_students_files():
            return _digest_of(file) == entry.digest

    def unchanged_python(self, changes: TemporaryChanges) -> list[str]:
        """The modules that are not the student's work, once the protected ones are restored."""
        digests = json.loads(self._copies.read(_PYTHON))
        unchanged = [path for path, entry in self._entries.items() if path.endswith(".py") and not self._is_left(entry)]
        for path, info in changes.files().items():
            with in_students_files():
                if path in digests and _is_python(path, info) and _digest_of(changes.workdir / path) == digests[path]:
                    unchanged.append(path)
        return unchanged

    def test_texts(self) -> dict[str, str]:
        texts = {}
        for path, entry in self._entries.items():
            is_source = stat.S_ISREG(entry.mode) and entry.size <= _MAX_SOURCE and not entry.is_dependency
            if is_source and self._has_copy(entry):
                content = self._copies.read(entry.digest)
                if b"\0" not in content:
                    texts[path] = content.decode(errors="surrogateescape")
        return texts

    def edit(self, changes: TemporaryChanges, texts: dict[str, str]) -> None:
        """Write some of `test_texts` in another form."""
        for path, text in texts.items():
            changes.write(path, text.encode(errors="surrogateescape"), self._entries[path].mode)

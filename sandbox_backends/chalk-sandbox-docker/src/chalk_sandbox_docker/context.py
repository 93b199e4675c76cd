"""What a Dockerfile's build may see. The student can read the image, so answers and earlier runs stay out."""

import hashlib
import os
import re
import stat
import tarfile
from pathlib import Path

from docker.utils.build import exclude_paths

from chalk.sdk import BATCH, Identity, SandboxSpec, UsageError
from chalk_sandbox_docker.builds import add_text

# Git's history holds the same answers, a venv may hold a copy of the environment, and `.env` holds keys.
_PRIVATE = ("src/environment", "root_data", "runs", ".git", ".venv", ".env")
_FLAGS = re.IGNORECASE | re.MULTILINE


class Context:
    def __init__(self, dockerfile: Path, spec: SandboxSpec) -> None:
        self.dockerfile, self._folder = dockerfile, dockerfile.parent.resolve()
        self._recipe = _read(dockerfile)
        self.bases: list[str] = re.findall(r"^\s*FROM\s+(?:--\S+\s+)*(\w[\w./:@-]*)(?=\s|$)", self._recipe, _FLAGS)
        copies = re.search(r"^\s*(COPY|ADD)\b|^\s*RUN\s+--mount", self._recipe, _FLAGS)
        self._names = self._visible(spec) if copies else []

    def _visible(self, spec: SandboxSpec) -> list[str]:
        folder, ignore = self._folder, self._folder / ".dockerignore"
        lines = [line.strip() for line in _read(ignore).splitlines()] if ignore.exists() else []
        patterns = [line for line in lines if line and not line.startswith("#")]
        is_project = (folder / "src/environment").exists()
        names: set[str] = exclude_paths(str(folder), [*patterns, *(_PRIVATE if is_project else ())])
        hidden = [path.resolve() for path in spec.hidden]
        if is_project:  # the patterns above only spare the walk: a `!` line of the user's can outdo one
            hidden += [folder / name for name in _PRIVATE]
        if is_project or spec.identity is Identity.TASK:  # Several rows may share a Dockerfile in a folder of its own.
            hidden += [
                folder / name for name in names if name.endswith(".git") or os.path.basename(name) == "root_data"
            ]
            hidden += [(folder / name).parent for name in names if os.path.basename(name) == BATCH]  # any `--out`
        inside = tuple(f"{path.relative_to(folder)}/" for path in hidden if folder in path.parents)
        return sorted(name for name in names - {"Dockerfile", ".dockerignore"} if not f"{name}/".startswith(inside))

    def digest(self) -> str:
        digest = hashlib.sha256(self._recipe.encode(errors="surrogateescape"))
        for name in self._names:
            mode = (path := self._folder / name).lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else ""
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            digest.update(ascii((name, mode, content)).encode())
        return digest.hexdigest()

    def fill(self, archive: tarfile.TarFile) -> None:
        add_text(archive, "Dockerfile", self._recipe)
        for name in self._names:
            archive.add(self._folder / name, name, recursive=False, filter=as_roots)


def as_roots(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None

"""What a Dockerfile's build may see. The student can read the image, so answers and earlier runs stay out."""

import hashlib
import os
import shutil
import stat
import tarfile
from pathlib import Path

from chalk.sdk import Identity, SandboxSpec, UsageError, private_files, runtime
from chalk_sandbox_docker.builds import add_text
from chalk_sandbox_docker.ignore import Ignored
from chalk_sandbox_docker.recipe import Recipe

RECIPE_IN_ARCHIVE = ".chalk.Dockerfile"

_IGNORE_FILE = ".dockerignore"


class Context:
    def __init__(self, dockerfile: Path, spec: SandboxSpec) -> None:
        self.dockerfile = dockerfile
        self.recipe = read_recipe(dockerfile)
        self._folder = dockerfile.parent.resolve()
        self._names = self._visible(spec) if self.recipe.reads_its_context else []

    def _visible(self, spec: SandboxSpec) -> list[str]:
        folder = self._folder
        hidden = {path.resolve() for path in spec.hidden}
        is_project = (folder / "src/environment").exists()
        if is_project:
            hidden.add(folder / "src/environment")
        # Several rows may share a Dockerfile in a folder of its own.
        may_hold_answers = is_project or spec.identity is Identity.TASK

        def is_private(path: Path) -> bool:
            if path in hidden or private_files.holds_kept_work(path):
                return True
            if is_project and private_files.is_private(path, folder):
                return True
            holds_answers = path.name.endswith(".git") or path.name == "root_data" or private_files.holds_batch(path)
            return may_hold_answers and holds_answers

        return self._ignored().others_in(folder, is_private)

    def _ignored(self) -> Ignored:
        for name in (self.dockerfile.name + _IGNORE_FILE, _IGNORE_FILE):
            if (self._folder / name).exists():
                return Ignored(_read(self._folder / name))
        return Ignored("")

    def digest(self) -> str:
        digest = hashlib.sha256(self.recipe.text.encode(errors="surrogateescape"))
        for name in self._names:
            mode = (path := self._folder / name).lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else ""
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            digest.update(ascii((name, mode, content)).encode())
        return digest.hexdigest()

    def fill(self, archive: tarfile.TarFile) -> None:
        """For a build through the engine's API. The engine drops the recipe, since the ignore file names it."""
        add_text(archive, RECIPE_IN_ARCHIVE, self.recipe.text)
        add_text(archive, _IGNORE_FILE, f"{RECIPE_IN_ARCHIVE}\n{_IGNORE_FILE}\n")
        for name in self._names:
            if name not in (_IGNORE_FILE, ".containerignore"):  # Podman would obey the second.
                archive.add(self._folder / name, name, recursive=False, filter=runtime.as_roots)

    def copy_to(self, folder: Path) -> None:
        for name in self._names:
            mode = (self._folder / name).lstat().st_mode
            if stat.S_ISDIR(mode):
                (folder / name).mkdir()
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                shutil.copyfile(self._folder / name, folder / name, follow_symlinks=False)
        for name in reversed(self._names):  # A folder's mode may forbid writing to it, so that comes last.
            if os.path.lexists(folder / name):
                shutil.copystat(self._folder / name, folder / name, follow_symlinks=False)


def read_recipe(dockerfile: Path) -> Recipe:
    return Recipe(_read(dockerfile))


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None

"""A CLI's own binary, from its makers' wheel."""

import importlib.metadata
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from chalk.sdk import Fault, Mount, cached, fingerprint, venvs

_HOME = "/.chalk/agent"
_OPEN_TO_ALL = 0o005


@dataclass(frozen=True)
class Program:
    """The whole top folder of `path` is mounted in the sandbox, so the binary finds what is packed beside it."""

    distribution: str
    """The wheel's name, which the adapter's package depends on."""
    path: str
    """The binary's place in the wheel, such as `package/bin/name`."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def folder(self) -> str:
        """Where the binary is in a sandbox."""
        return str(PurePosixPath(_HOME, self.path).parent)

    def mount(self, platform: str | None) -> Mount:
        return Mount(self._site(platform) / self._top, f"{_HOME}/{self._top}")

    def file(self, platform: str | None) -> Path:
        return self._site(platform) / self.path

    @property
    def _top(self) -> str:
        return PurePosixPath(self.path).parts[0]

    def _site(self, platform: str | None) -> Path:
        """A folder that holds the wheel's files for `platform`, which any user of a sandbox may run."""
        installed = importlib.metadata.distribution(self.distribution)
        wheel = f"{self.distribution}=={installed.version}"
        site = Path(str(installed.locate_file("")))
        if platform:
            options = ("--no-deps", "--only-binary=:all:")
            site = cached("agent", (wheel, platform), lambda folder: venvs.install([wheel], folder, platform, *options))
        binary = site / self.path
        if not binary.is_file():
            raise Fault(f"{wheel} was installed without {self.path}. Reinstall it from a wheel for this platform.")
        way = [binary, *(site / folder for folder in PurePosixPath(self.path).parents[:-1])]
        if all(each.stat().st_mode & _OPEN_TO_ALL == _OPEN_TO_ALL for each in way) and not binary.is_symlink():
            return site
        # It was installed under a strict umask, or as links into an installer's cache.
        return cached("agent", fingerprint([binary]), lambda copy: shutil.copytree(site / self._top, copy / self._top))

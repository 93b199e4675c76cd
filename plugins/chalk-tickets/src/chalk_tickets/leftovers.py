"""Keeping what setup and the rubric write out of commits, without hiding the student's own files beside it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from chalk.sdk import Sandbox
from chalk_git.git import nul_fields

_IGNORED = "/chalk/ignored"  # the clone's `core.excludesFile`
_ALWAYS = "__pycache__/"
MAX_LISTING = 64 << 20
LISTING_S = 600
_MAX_SINGLE_FILES = 1000
# A tool owns all of such a folder, and adds to it whenever the student runs that tool.
_TOOLS_FOLDER = re.compile(
    r"node_modules|\.?venv|vendor|target|__pycache__|.*\.egg-info|\..*cache|\.tox|\.nox|\.hypothesis|htmlcov"
    r"|\.nyc_output|\.gradle|\.bundle|\.pnpm-store"
)


class Leftovers:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.patterns = [_ALWAYS]
        """As git reads them."""

    async def load(self) -> None:
        """Go on from the list that came with the cached dependencies."""
        content = await self._sandbox.read(_IGNORED, max_bytes=MAX_LISTING)
        self.patterns = content.decode(errors="replace").splitlines()

    async def ignore_new(self, tracked: Collection[str]) -> None:
        """Ignore what is now untracked, file by file. Only a tool's own folder, or a vast one, is ignored whole."""
        paths = await self._list("ls-files", "-z", "--others", "--exclude-standard")
        await self._ignore(_shortened(paths, tracked))

    async def claim_folders(self, tracked: Collection[str]) -> list[str]:
        """The folders that are ignored whole. They stay so even if the student rewrites .gitignore."""
        options = ("--porcelain", "-z", "--ignored=matching", "--untracked-files=normal", "--ignore-submodules=all")
        ignored = [entry[3:] for entry in await self._list("status", *options) if entry.startswith("!! ")]
        folders = [path for path in _shortened(ignored, tracked) if path.endswith("/") and not path.endswith(_ALWAYS)]
        await self._ignore(folders)
        return folders

    async def _ignore(self, paths: list[str]) -> None:
        self.patterns = list(dict.fromkeys([*self.patterns, *map(_pattern_for, paths)]))
        await self._sandbox.write(_IGNORED, "\n".join(self.patterns).encode())

    async def _list(self, *words: str) -> list[str]:
        ran = await self._sandbox.run(["git", *words], timeout_s=LISTING_S, max_output=MAX_LISTING)
        return nul_fields(ran.stdout)


def _pattern_for(path: str) -> str:
    """A line for git's ignore file. No line can hold a newline, so a wildcard stands for that."""
    escaped = re.sub(r"([\\*?[ ])", r"\\\1", path)
    return "/" + escaped.replace("\n", "?")


def _shortened(paths: list[str], tracked: Collection[str]) -> list[str]:
    """`paths`, with a folder in place of the files below it wherever that folder can hold nothing of the student's."""
    if not paths:
        return []
    tracked_folders = {folder for path in tracked for folder in _folders_of(path)}

    def new_folders_of(path: str) -> list[str]:
        return [folder for folder in _folders_of(path) if folder not in tracked_folders]

    def cut_at_a_tools_folder(path: str) -> str:
        owned = (folder for folder in new_folders_of(path) if _TOOLS_FOLDER.fullmatch(folder.split("/")[-2]))
        return next(owned, path)

    paths = list(dict.fromkeys(map(cut_at_a_tools_folder, paths)))
    sizes = Counter(folder for path in paths for folder in new_folders_of(path))
    vast = [folder for folder, size in sizes.items() if size > _MAX_SINGLE_FILES]
    # Only the innermost counts, so that a generated `docs/api/` does not claim all of `docs/`.
    innermost = {folder for folder in vast if not any(other != folder and other.startswith(folder) for other in vast)}

    def cut_at_a_vast_folder(path: str) -> str:
        return next((folder for folder in _folders_of(path) if folder in innermost), path)

    return list(dict.fromkeys(map(cut_at_a_vast_folder, paths)))


def _folders_of(path: str) -> Iterator[str]:
    """Outermost first, each with a slash at its end."""
    for slash in re.finditer("/", path):
        yield path[: slash.end()]

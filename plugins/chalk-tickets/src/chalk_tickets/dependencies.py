"""What setup installed, kept between runs. Only setup on a person's commit writes it, and the host never unpacks it."""

import posixpath
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass

from chalk.sdk import Fault, Sandbox, Settings, cached, snapshots
from chalk_git.git import Git, nul_fields
from chalk_tickets.checks import listed
from chalk_tickets.leftovers import LISTING_S, MAX_LISTING
from chalk_tickets.scripts import PACKAGE_RUNNERS, commands_behind
from chalk_tickets.shell_syntax import words_of

_LOCK_FILE = re.compile(
    r"(^|/)([^/]*\.lockb?|[^/]*\.lockfile|[^/]*(lock|shrinkwrap)\.(json|yaml|toml)|package\.json|pnpm-workspace\.yaml"
    r"|\.npmrc|\.yarnrc(\.yml)?|pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*(requirements|constraints)[^/]*\.(txt|in)"
    r"|requirements/[^/]*|go\.(mod|sum|work)|Cargo\.toml|Gemfile|[^/]*\.gemspec|pom\.xml|[^/]*\.gradle(\.kts)?"
    r"|composer\.json|mix\.exs|[^/]*\.[cf]sproj)$"
)
# What such a setup leaves depends on the code, and a rubric that tested an old build would prove nothing.
_BUILDS = re.compile(
    r"(?<![\w-])(build|compile|make|cmake|tsc|tsup|unbuild|rollup|webpack|esbuild|generate)(?![\w-])"
    r"|--no-editable|setup\.py install"
    r"|pip3? install\b[^;&|\n]*(?<!-e)(?<!--editable) ['\"]?\./?(\[|['\"\s;&]|$)"
)
# An editable install follows edits to Python, and not to the extensions that it compiled.
_EDITABLE = re.compile(r"(?<!\S)(-e|--editable)\s|\b(uv sync|poetry install|develop)\b")
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp", ".f90", ".pyx", ".pxd", ".rs")
# A package manager runs these scripts of a package's whenever it installs.
_ON_INSTALL = '"(prepare|(pre|post)?install)" *:'
_MAX_ENTRIES = 1_000_000  # A large workspace has each file twice, with the package manager's store.
_LIST = r"""
set -eo pipefail; shopt -s dotglob nullglob; GLOBIGNORE=/work/repo
untracked() {
  git -C "$1" ls-files -z --others --directory | while IFS= read -rd '' path; do printf '%s\0' "$1/${path%/}"; done
}
printf '%s\0' /chalk/ignored* /home/chalk /work/*
untracked /work/repo
for submodule; do untracked "/work/repo/$submodule"; done
"""


def setup_as_run(setup_cmd: str, git: Git, commit: str, project: str) -> str:
    """`setup_cmd`, and below it the scripts of the repository's that it runs."""
    text = "\n".join([setup_cmd, *commands_behind(setup_cmd, git, commit, project)])
    if PACKAGE_RUNNERS.isdisjoint(words_of(text)) or "--ignore-scripts" in text:
        return text
    manifests = (":/package.json", ":(top,glob)" + posixpath.join(project, "**/package.json"))
    lines = git.try_run("grep", "-h", "--no-color", "--extended-regexp", _ON_INSTALL, commit, "--", *manifests)
    return f"{text}\n{lines or ''}"


def inputs_of(setup_cmd: str, files: Mapping[str, str], project: str = "") -> dict[str, str]:
    """The files, with their blobs' ids, on a change to which setup must run again."""
    if _BUILDS.search(setup_cmd):
        return {path: blob for path, blob in files.items() if not path.startswith("specs/")}
    named = {posixpath.normpath(posixpath.join(project, word)) for word in words_of(setup_cmd)}
    if _EDITABLE.search(setup_cmd):
        named |= {path for path in files if path.endswith(_COMPILED)}
    return {path: blob for path, blob in files.items() if path in named or _LOCK_FILE.search(path)}


@dataclass
class _Installed:
    layer: snapshots.Layer
    paths: list[str]
    """All that the layer covers."""
    folders: list[str]


class Cache:
    """It is shared by every commit that has the same `inputs` and `scope`."""

    def __init__(self, settings: Settings, backend: str, inputs: dict[str, str], scope: str, project: str) -> None:
        self.inputs = inputs
        sandbox = (backend, settings.image, settings.ticket_env, settings.ticket_tools, settings.mounts)
        key = (scope, project, sandbox, settings.setup_cmd, self.inputs)
        folder = cached("dependencies", key, lambda _: None)
        self._store = snapshots.ContentStore(folder / "contents")
        self._record = folder / "installed.json"
        self.folders: list[str] = []
        """The folders that setup made in the working copy. `restore` and `save` set them."""

    def exists(self) -> bool:
        return self._record.exists()

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    async def restore(self, sandbox: Sandbox) -> None:
        """Like `save`, this needs a sandbox whose base has been marked."""
        try:
            installed = snapshots.read_record(self._record, _Installed)
            await snapshots.restore(sandbox, self._store, [installed.layer], paths=installed.paths)
        except snapshots.Damaged as error:
            self.forget()
            shutil.rmtree(self._store.folder, ignore_errors=True)  # A damaged content would be used again.
            raise Fault(f"The cached dependencies could not be restored, so they were dropped. {error}") from None
        self.folders = installed.folders

    async def save(self, sandbox: Sandbox, folders: list[str], submodules: list[str]) -> None:
        command = ["bash", "-c", _LIST, "list", *submodules]
        listing = await sandbox.run(command, timeout_s=LISTING_S, max_output=MAX_LISTING)
        if not listing.ok:
            raise Fault(f"What setup installed cannot be listed. {listing.stderr[-2000:]}")
        paths = nul_fields(listing.stdout)
        limit = sandbox.spec.quota.memory
        layer = await snapshots.take(sandbox, self._store, limit, paths=paths, max_entries=_MAX_ENTRIES)
        missing = layer.what_is_missing()
        if missing:
            raise Fault(f"What setup installed must be readable, and fit the RAM disks. Not kept: {listed(missing)}.")
        snapshots.write_record(self._record, _Installed(layer, paths, folders))
        self.folders = folders

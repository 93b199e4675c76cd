"""What setup installed, kept between runs. Only setup on a person's commit writes it, and the host never unpacks it."""

import json
import os
import posixpath
import re
import tempfile
from collections.abc import Mapping

from chalk.sdk import Fault, Mount, Sandbox, Settings, cached, write_json
from chalk_git.git import Git
from chalk_tickets.scripts import PACKAGE_RUNNERS, commands_behind
from chalk_tickets.shell import words_of

_MOUNT = "/.chalk/dependencies"
_ARCHIVE = "installed.tar"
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
_PACK = r"""
set -o pipefail; shopt -s dotglob nullglob; GLOBIGNORE=/work/repo
untracked() {
  git -C "/$1" ls-files -z --others --directory | while IFS= read -rd '' path; do printf '%s\0' "$1/$path"; done
}
{
  for path in /chalk/ignored* /home/chalk/* /work/*; do printf '%s\0' "${path#/}"; done
  untracked work/repo
  for submodule; do untracked "work/repo/$submodule"; done
} | tar -c -f - -C / --null -T -
"""


def setup_as_run(setup_cmd: str, git: Git, commit: str, project: str) -> str:
    """`setup_cmd`, and below it the scripts of the repository's that it runs."""
    text = "\n".join([setup_cmd, *commands_behind(setup_cmd, git, commit, project)])
    if PACKAGE_RUNNERS.isdisjoint(words_of(text)) or "--ignore-scripts" in text:
        return text
    manifests = (":/package.json", ":(top,glob)" + posixpath.join(project, "**/package.json"))
    lines = git.ask("grep", "-h", "--no-color", "--extended-regexp", _ON_INSTALL, commit, "--", *manifests)
    return f"{text}\n{lines or ''}"


def inputs_of(setup_cmd: str, files: Mapping[str, str], project: str = "") -> dict[str, str]:
    """The files, with their blobs' ids, on a change to which setup must run again."""
    if _BUILDS.search(setup_cmd):
        return {path: blob for path, blob in files.items() if not path.startswith("specs/")}
    named = {posixpath.normpath(posixpath.join(project, word)) for word in words_of(setup_cmd)}
    if _EDITABLE.search(setup_cmd):
        named |= {path for path in files if path.endswith(_COMPILED)}
    return {path: blob for path, blob in files.items() if path in named or _LOCK_FILE.search(path)}


class Cache:
    """It is shared by every commit that has the same `inputs` and `scope`."""

    def __init__(self, settings: Settings, backend: str, inputs: dict[str, str], scope: str, project: str) -> None:
        self.inputs = inputs
        sandbox = (backend, settings.image, settings.ticket_env, settings.ticket_tools, settings.mounts)
        key = (scope, project, sandbox, settings.setup_cmd, self.inputs)
        self.mount = Mount(cached("dependencies", key, lambda _: None), _MOUNT)
        self._archive = self.mount.source / _ARCHIVE
        self._listing = self.mount.source / "folders.json"

    def exists(self) -> bool:
        return self._archive.exists() and self._listing.exists()

    @property
    def folders(self) -> list[str]:
        """The folders that setup made in the working copy."""
        return list(json.loads(self._listing.read_bytes()))

    def forget(self) -> None:
        self._archive.unlink(missing_ok=True)

    async def restore(self, sandbox: Sandbox, timeout_s: float) -> None:
        ran = await sandbox.run(["tar", "-x", "-f", f"{_MOUNT}/{_ARCHIVE}", "-C", "/"], merge=True, timeout_s=timeout_s)
        if not ran.ok:
            self.forget()
            raise Fault(f"The cached dependencies could not be unpacked, so they were dropped. {ran.stdout[-2000:]}")

    async def save(self, sandbox: Sandbox, folders: list[str], submodules: list[str]) -> None:
        write_json(self._listing, folders)
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=self.mount.source.parent) as scratch:
            draft = f"{scratch}/{_ARCHIVE}"
            with open(draft, "wb") as file:
                async with sandbox.spawn(["bash", "-c", _PACK, "pack", *submodules]) as process:
                    async for fd, chunk in process.output():
                        if fd == 1:
                            file.write(chunk)
                        if file.tell() > sandbox.spec.quota.memory:
                            break
            if process.returncode != 0:
                raise Fault("What setup installed cannot be packed. It must be readable, and fit the RAM disks.")
            os.chmod(draft, 0o644)
            os.replace(draft, self._archive)

"""For a task that starts from a repository: only the base commit's ancestors go in."""

import asyncio
import functools
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from chalk.sdk import Fault, GitTransport, Mount, Sandbox, UsageError, cached
from chalk_git import lfs
from chalk_git.bare import copy_objects, shallow_commits, write_bare
from chalk_git.contents import UPDATE_SUBMODULES, Checkout, Contents, find_contents_in
from chalk_git.git import FULL_ID, Git, GitError
from chalk_git.source import SCRIPTS

_CHECKOUT_S = 600
# Root does this, as an image may have left root's files in the working directory.
_CHECKOUT = """
set -eo pipefail
command -v git >/dev/null || { echo "The image has no git. Install git in it."; exit 1; }
export GIT_DIR=.git GIT_WORK_TREE=.
git read-tree --reset -u HEAD
owner=$CHALK_DEMOTE_ID:$CHALK_DEMOTE_ID
[[ $CHALK_DEMOTE_ID == "$UID" ]] && exit
git ls-tree -rtz --name-only HEAD | xargs -0r chown -h "$owner" --
chown -R "$owner" .git
"""
# The index must stay valid through the `chown`, and a student who commits needs a name.
_CONFIG = """\
[core]
\tbare = false
\ttrustctime = false
\tcheckStat = minimal
[user]
\tname = Student
\temail = student@example.invalid
"""
_LFS_CONFIG = """\
[filter "lfs"]
\tsmudge = bash .git/lfs.sh smudge .git
\tclean = bash .git/lfs.sh clean .git
\trequired = true
"""
# In a packed repository, this folder has one for each submodule, by number, and the list of their paths.
_SUBMODULES = "chalk-submodules"


class Isolated(GitTransport):
    """The sandbox gets a new repository with one branch, `main`. Its objects are packed once for each commit.

    Each submodule becomes such a repository too.
    """

    async def prepare(self) -> Sequence[Mount]:
        self._bare = await asyncio.to_thread(self._pack)
        self.version = self._bare.name
        return ()

    async def deliver(self, sandbox: Sandbox) -> None:
        await self._check_out(sandbox, self._bare, sandbox.spec.workdir)
        submodules = self._bare / _SUBMODULES
        if submodules.exists():
            for number, path in enumerate(json.loads((submodules / "paths.json").read_bytes())):
                await self._check_out(sandbox, submodules / str(number), f"{sandbox.spec.workdir}/{path}")

    async def _check_out(self, sandbox: Sandbox, bare: Path, folder: str) -> None:
        await sandbox.upload(bare, f"{folder}/.git", root=True, replace=True, skip=[_SUBMODULES])
        ran = await sandbox.run(_CHECKOUT, cwd=folder, root=True, merge=True, timeout_s=_CHECKOUT_S)
        if not ran.ok:
            raise Fault(f"{self.repo.source} could not be checked out in the sandbox. {ran.stdout[-2000:]}")

    def _pack(self) -> Path:
        commit = self.repo.commit
        if not FULL_ID.fullmatch(commit):  # A full id needs no git once it is packed.
            _, commit = self._find(commit)

        def build(bare: Path) -> None:
            git, found = self._find(commit)
            git_dir = Path(git("rev-parse", "--path-format=absolute", "--git-common-dir"))
            contents = find_contents_in(git, git_dir, [git.folder], found)
            _refuse_what_the_host_lacks(self.repo.source, contents)
            _write_repositories(contents, bare)

        return cached("repo", (self.repo.source, commit), build)

    def _find(self, name: str) -> tuple[Git, str]:
        source = self.repo.source
        if Path(source).is_dir():
            folder = Path(source).resolve()
            # Without the ceiling, a folder that is no repository would mean the project around it, answers and all.
            git = Git(folder, GIT_CEILING_DIRECTORIES=str(folder.parent))
        else:
            git = _mirror(source)
        commit = git.resolve(name)
        if commit:
            return git, commit
        try:
            git("rev-parse", "--git-dir")
        except GitError as error:
            raise UsageError(f"The task's `repo` must be the top folder of a git repository. {error}") from None
        raise UsageError(f"{source} has no commit {name!r}. Correct the task's `repo`.")


def _refuse_what_the_host_lacks(source: str, contents: Contents) -> None:
    """A task must be the same on every machine, so it gets all of its commit or does not run."""
    if contents.absent_submodules:
        raise UsageError(
            f"{source} has no copy of its submodule {contents.absent_submodules[0]}. Give the task's `repo` a clone "
            f"in which you have run {UPDATE_SUBMODULES} at the task's commit."
        )
    absent = contents.absent_lfs_files
    if absent:
        raise UsageError(
            f"{source} keeps {absent[0]} in Git LFS, and does not have its content. Give the task's `repo` a clone "
            "in which you have run `git lfs fetch` at the task's commit."
        )


def _write_repositories(contents: Contents, top: Path) -> None:
    folders = {"": top}
    _write_repository(contents.top, top)
    for number, submodule in enumerate(contents.submodules):
        assert submodule.checkout
        folders[submodule.path] = top / _SUBMODULES / str(number)
        _write_repository(submodule.checkout, folders[submodule.path])
        # With an address, `git submodule update --init` finds nothing left to do.
        parent = Git(folders[submodule.parent], GIT_DIR=".")
        parent("config", f"submodule.{submodule.name}.url", ".")
    if contents.submodules:
        paths = [each.path for each in contents.submodules]
        (top / _SUBMODULES / "paths.json").write_text(json.dumps(paths), encoding="ascii")


def _write_repository(checkout: Checkout, bare: Path) -> None:
    write_bare(bare, "main", checkout.commit)
    shallow = shallow_commits(checkout.git_dir)
    if shallow:  # It may name commits of other branches, which must stay unknown.
        shallow &= set(checkout.git("rev-list", checkout.commit).split())
    copy_objects(checkout.git, [checkout.commit], bare, sorted(shallow))
    with open(bare / "config", "a", encoding="utf-8") as config:
        config.write(_CONFIG)
        if checkout.tree.pointers:
            config.write(_LFS_CONFIG)
            shutil.copyfile(SCRIPTS / "lfs.sh", bare / "lfs.sh")
            lfs.copy(checkout.tree.pointers.values(), checkout.lfs_objects, bare / "lfs/objects")


@functools.cache
def _mirror(source: str) -> Git:
    """The host's copy of a remote repository or a bundle, brought up to date once in a process."""
    is_new = False

    def clone(folder: Path) -> None:
        nonlocal is_new
        Git(folder)("clone", "--quiet", "--mirror", "--", source, ".")
        is_new = True

    try:
        folder = cached("mirror", source, clone)
    except GitError as error:
        raise UsageError(f"The task's `repo`, {source}, is not a folder and cannot be cloned. {error}") from None
    git = Git(folder, GIT_DIR=".")  # `safe.bareRepository` may forbid finding it
    if not is_new:
        git.try_run("fetch", "--quiet", "--prune")  # with no network, the copy may still have the commit
    return git

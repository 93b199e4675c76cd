"""For a task that starts from a repository: only the base commit's ancestors go in."""

import asyncio
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from chalk.sdk import Fault, GitTransport, Mount, Sandbox, UsageError, cached
from chalk_git.contents import read_tree
from chalk_git.git import Git, GitError
from chalk_git.stores import copy_objects, write_store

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


class Isolated(GitTransport):
    """The sandbox gets a new repository with one branch, `main`. Its objects are packed once for each commit."""

    async def prepare(self) -> Sequence[Mount]:
        self._store = await asyncio.to_thread(self._pack)
        return ()

    async def deliver(self, sandbox: Sandbox) -> None:
        await sandbox.upload(self._store, f"{sandbox.spec.workdir}/.git", root=True, replace=True)
        ran = await sandbox.run(_CHECKOUT, root=True, merge=True, timeout_s=_CHECKOUT_S)
        if not ran.ok:
            raise Fault(f"{self.repo.source} could not be checked out in the sandbox. {ran.stdout[-2000:]}")

    def _pack(self) -> Path:
        source, commit = self.repo.source, self.repo.commit
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):  # a full id needs no git once it is packed
            commit = self._find()[1]

        def build(store: Path) -> None:
            git, found = self._find(commit)
            _refuse_what_is_kept_elsewhere(git, found)
            write_store(store, "main", found)
            boundary = git.folder / git("rev-parse", "--git-path", "shallow")
            # The boundary of a shallow clone may name commits of other branches, which must stay unknown.
            shallow = set(boundary.read_text(encoding="ascii").split()) if boundary.exists() else set()
            copy_objects(git, [found], store, sorted(shallow and shallow & set(git("rev-list", found).split())))
            with open(store / "config", "a", encoding="utf-8") as config:
                config.write(_CONFIG)

        return cached("repo", (source, commit), build)

    def _find(self, name: str | None = None) -> tuple[Git, str]:
        source, name = self.repo.source, name or self.repo.commit
        if Path(source).is_dir():
            folder = Path(source).resolve()
            # Without the ceiling, a folder that is no repository would mean the project around it, answers and all.
            git = Git(folder, GIT_CEILING_DIRECTORIES=str(folder.parent))
        else:
            git = _mirror(source)
        if commit := git.resolve(name):
            return git, commit
        try:
            git("rev-parse", "--git-dir")
        except GitError as error:
            raise UsageError(f"The task's `repo` must be the top folder of a git repository. {error}") from None
        raise UsageError(f"{source} has no commit {name!r}. Correct the task's `repo`.")


def _refuse_what_is_kept_elsewhere(git: Git, commit: str) -> None:
    """A task must be the same on every machine, so it cannot depend on what this one happens to have fetched."""
    tree = read_tree(git, commit)
    for path in tree.gitlinks:
        raise UsageError(
            f"{git.folder} has a submodule at {path}, which Chalk cannot carry into a task's sandbox. "
            "Commit its files in its place, or use the submodule's own repository."
        )
    for path in tree.pointers:
        raise UsageError(
            f"{git.folder} keeps {path} in Git LFS, so a task's sandbox would not get its content. "
            "Start from a commit that holds such files as they are, or leaves them out."
        )


@functools.cache
def _mirror(source: str) -> Git:
    """The host's copy of a remote repository or a bundle, brought up to date once in a process."""
    is_new = []

    def clone(folder: Path) -> None:
        is_new.append(Git(folder)("clone", "--quiet", "--mirror", "--", source, "."))

    try:
        folder = cached("mirror", source, clone)
    except GitError as error:
        raise UsageError(f"The task's `repo`, {source}, is not a folder and cannot be cloned. {error}") from None
    git = Git(folder, GIT_DIR=".")  # `safe.bareRepository` may forbid finding it
    if not is_new:
        git.ask("fetch", "--quiet", "--prune")  # with no network, the copy may still have the commit
    return git

"""Rebasing commits that a student wrote, so that none of its files can run on the host."""

import os
import shutil
import tempfile
from pathlib import Path

from chalk.sdk import ChalkError
from chalk_git.bare import write_bare
from chalk_git.git import Git, GitError, nul_fields
from chalk_git.repository import Repository


class Conflict(ChalkError):
    def __init__(self, paths: list[str]) -> None:
        super().__init__(f"Both changed {', '.join(paths[:20])}.")


def rebased(repository: Repository, tip: str, onto: str) -> str:
    """A new commit: `tip`, rebased on `onto`. No branch or checkout changes.

    It is made in a scratch repository that shares only the objects. With none of the user's config, no attribute in
    the tree can name a filter or a merge driver.
    """
    name, email = repository.author
    with tempfile.TemporaryDirectory(prefix="chalk-rebase-") as scratch:
        bare = Path(scratch, "bare")
        tree = Path(scratch, "tree")
        tree.mkdir()
        write_bare(bare, "work", tip)
        if (repository.common / "shallow").exists():
            shutil.copy(repository.common / "shallow", bare)
        git = Git(
            tree,
            {"user.name": name, "user.email": email},
            GIT_DIR=str(bare),
            GIT_WORK_TREE=str(tree),
            GIT_OBJECT_DIRECTORY=str(repository.objects),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )
        # A file whose line ends an attribute would convert must not pass for a change.
        (bare / "info").mkdir()
        (bare / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n", encoding="ascii")
        git("reset", "--quiet", "--hard")
        try:
            git("rebase", "--quiet", onto)
        except GitError:
            paths = nul_fields(git("diff", "--name-only", "-z", "--diff-filter=U"))
            if paths:
                raise Conflict(paths) from None
            raise
        return git("rev-parse", "HEAD")

"""The user's repository, and the only ways in which Chalk changes it."""

import functools
import os
import tempfile
from pathlib import Path

from chalk.sdk import ChalkError, UsageError
from chalk_git.git import Git, GitError, nul_fields

USUAL_BASES = ("main", "master")


class BranchMoved(ChalkError):
    """The branch is no longer where the work began."""


class CheckoutInUse(ChalkError):
    """The branch is checked out, with changes of the user's in the way."""


class Repository:
    def __init__(self, folder: Path) -> None:
        try:
            places = Git(folder)("rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel")
        except GitError as error:
            raise UsageError(f"Run this in a checkout of a git repository. {error}") from None
        self.common, self.root = map(Path, places.split("\n"))
        self.objects = self.common / "objects"
        self.git = Git(self.root)

    @functools.cached_property
    def author(self) -> tuple[str, str]:
        """The user's name and email address."""
        ident = self.git.try_run("var", "GIT_AUTHOR_IDENT")
        if not ident:
            raise UsageError("Chalk commits as you. Set user.name and user.email with `git config`.")
        name, _, rest = ident.partition(" <")
        return name, rest.partition(">")[0]

    def current_branch(self) -> str:
        """Empty when HEAD is detached."""
        return self.git("branch", "--show-current")

    def locate(self, branch: str) -> tuple[str | None, Path | None]:
        """A branch's commit, and the worktree in which it is checked out."""
        ref = f"refs/heads/{branch}"
        for line in self.git("for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", ref).split("\n"):
            if line.startswith(f"{ref} "):  # the pattern also matches what is below it
                _, commit, worktree = line.split(" ", 2)
                if os.path.isdir(worktree):
                    return commit, Path(worktree)
                return commit, None
        return None, None

    def refs(self, *patterns: str) -> dict[str, str]:
        """The refs that match, by their full names, each with its commit."""
        listing = self.git("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split(" ") for line in listing.splitlines())

    def has_file(self, commit: str, path: str) -> bool:
        return self.git.try_run("cat-file", "-e", f"{commit}:{path}") is not None

    def blob(self, name: str) -> bytes:
        return self.git.read("cat-file", "blob", name)

    def descends(self, commit: str, ancestor: str) -> bool:
        return self.git.try_run("merge-base", "--is-ancestor", ancestor, commit) is not None

    def create_branch(self, branch: str, commit: str) -> None:
        """Fails if the branch exists."""
        self.git("update-ref", "-m", "chalk: created", f"refs/heads/{branch}", commit, "")

    def commit_file(self, parent: str, path: str, content: bytes, message: str, *, tree_of: str | None = None) -> str:
        """A new commit in which one file differs from `parent`, or from `tree_of`. No branch or checkout changes."""
        hash_object = ["hash-object", "-w", "--stdin"]
        update_index = ["update-index", "--add"]
        if tree_of:  # What is in the file's way goes only if a student put it there.
            update_index.append("--replace")
        else:  # A person's file gets its line ends converted, as by `git add`.
            hash_object += ["--path", path]
        blob = self.git(*hash_object, input=content)
        with tempfile.TemporaryDirectory() as scratch:
            git = Git(self.root, GIT_INDEX_FILE=f"{scratch}/index")
            git("read-tree", tree_of or parent)
            git(*update_index, "--cacheinfo", "100644", blob, path)
            return git("commit-tree", git("write-tree"), "-p", parent, input=message.encode())

    def fast_forward(self, branch: str, old: str, new: str) -> None:
        """Move `branch` from `old` to its descendant `new`, and with it any clean checkout of the branch."""
        # The options after the first undo what the user's config may set.
        only = ("--ff-only", "--no-autostash", "--no-verify-signatures", "--strategy=resolve")
        self._move(branch, old, new, "fast-forward", ["merge", *only])

    def replace(self, branch: str, old: str, new: str) -> None:
        """The same, where `new` is `old` rewritten."""
        self._move(branch, old, new, "rewritten", ["switch", "--force-create", branch])

    def _move(self, branch: str, old: str, new: str, reason: str, in_checkout: list[str]) -> None:
        tip, worktree = self.locate(branch)
        moved = BranchMoved(f"{branch} moved while Chalk worked on it.")
        if tip != old:
            raise moved
        if self._is_being_rebased(branch):
            raise CheckoutInUse(f"{branch} is being rebased.")
        if not worktree:
            if self.git.try_run("update-ref", "-m", f"chalk: {reason}", f"refs/heads/{branch}", new, old) is None:
                raise moved
            return
        if uncommitted(worktree):
            raise CheckoutInUse(f"{branch} is checked out in {worktree}, which has uncommitted changes.")
        try:
            # By default git overwrites ignored files, such as the user's `.env`.
            git = Git(worktree, {f"branch.{branch}.mergeOptions": ""})
            git(*in_checkout, "--quiet", "--no-overwrite-ignore", new)
        except GitError as error:
            raise CheckoutInUse(f"The checkout of {branch} cannot take the commit. {error}") from None

    def _is_being_rebased(self, branch: str) -> bool:
        """HEAD is then detached, so no worktree lists the branch, and `rebase --abort` would drop a new commit."""
        names = (*self.common.glob("rebase-*/head-name"), *self.common.glob("worktrees/*/rebase-*/head-name"))
        return any(os.fsdecode(name.read_bytes()).strip() == f"refs/heads/{branch}" for name in names)


def uncommitted(worktree: Path) -> list[str]:
    """The tracked files that differ from the worktree's HEAD."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
    entries = Git(worktree)("status", *options)
    return [entry[3:] for entry in nul_fields(entries)]

"""What a commit's checkout is made of: its files, and what git keeps elsewhere, in submodules and Git LFS."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from chalk.sdk import UsageError
from chalk_git import lfs
from chalk_git.git import Git, nul_fields
from chalk_git.repository import Repository

GITLINK = "160000"
UPDATE_SUBMODULES = "`git submodule update --init --recursive`"


@dataclass(frozen=True)
class Tree:
    """One commit of one repository."""

    files: dict[str, str]
    """Each path with its object's id, which for a submodule is a commit's."""
    gitlinks: list[str]
    """The paths of its submodules."""
    has_attributes: bool
    uses_lfs: bool
    pointers: dict[str, lfs.Pointer]
    """The files whose content is in Git LFS."""


@dataclass(frozen=True)
class Checkout:
    """A commit, and the host's repository that has it."""

    git: Git
    git_dir: Path
    commit: str
    tree: Tree
    path: str = ""
    """Where it is, from the top of the outermost repository."""

    @property
    def lfs_objects(self) -> Path:
        return lfs.objects_folder(self.git, self.git_dir)


@dataclass(frozen=True)
class Submodule:
    path: str
    """From the top of the outermost repository, like `parent`."""
    parent: str
    name: str
    commit: str
    checkout: Checkout | None
    """None if the host has no copy. Its folder is then empty, as in a clone without `--recursive`."""


@dataclass
class Contents:
    top: Checkout
    submodules: list[Submodule] = field(default_factory=list)
    """Nested ones too, each after its parent."""

    @property
    def checkouts(self) -> list[Checkout]:
        return [self.top, *(each.checkout for each in self.submodules if each.checkout)]

    @property
    def absent_submodules(self) -> list[str]:
        """The paths of those of which the host has no copy."""
        return [each.path for each in self.submodules if not each.checkout]

    @property
    def absent_lfs_files(self) -> list[str]:
        return [path for checkout in self.checkouts for path in _absent_from_lfs(checkout)]

    def warnings(self) -> list[str]:
        """What a ticket's sandbox goes without, as the host has no copy of it."""
        warnings = [
            f"The submodule {path} is not checked out here, so it is empty in the sandbox too. "
            f"If the work needs it, run {UPDATE_SUBMODULES}."
            for path in self.absent_submodules
        ]
        absent = self.absent_lfs_files
        if absent:
            names = absent[0]
            if len(absent) > 1:
                names += f" and {len(absent) - 1} more"
            warnings.append(
                f"Git LFS has not fetched {names}, so the sandbox gets only the pointer. "
                "If the work needs the content, run `git lfs fetch`."
            )
        return warnings


def find_contents(repository: Repository, commit: str) -> Contents:
    """Find the host's copy of everything in `commit`. Raises `UsageError` for what no sandbox could be given."""
    return find_contents_in(repository.git, repository.common, [repository.root, repository.common.parent], commit)


def find_contents_in(git: Git, git_dir: Path, worktrees: list[Path], commit: str) -> Contents:
    """The same for any git directory. Submodules are also looked for in `worktrees`, of which the first is in use."""
    contents = Contents(Checkout(git, git_dir, commit, read_tree(git, commit)))
    _add_submodules(contents, contents.top, worktrees)
    return contents


def read_tree(git: Git, commit: str) -> Tree:
    files = {}
    gitlinks = []
    for entry in nul_fields(git("ls-tree", "-rz", "--full-tree", commit)):
        about, _, path = entry.partition("\t")
        files[path] = about.rpartition(" ")[2]
        if about.startswith(GITLINK):
            gitlinks.append(path)
    attribute_blobs = [blob for path, blob in files.items() if f"/{path}".endswith("/.gitattributes")]
    if not attribute_blobs:
        return Tree(files, gitlinks, has_attributes=False, uses_lfs=False, pointers={})
    attributes = git("cat-file", "--batch", input="\n".join(attribute_blobs).encode())
    if "filter=git-crypt" in attributes:
        _refuse_encrypted_files(git, commit)
    uses_lfs = "filter=lfs" in attributes
    pointers = {}
    if uses_lfs:
        candidates = _files_with(git, commit, "^version https://git-lfs")
        pointers = lfs.pointers_among(git, {path: files[path] for path in candidates})
    return Tree(files, gitlinks, has_attributes=True, uses_lfs=uses_lfs, pointers=pointers)


def _refuse_encrypted_files(git: Git, commit: str) -> None:
    encrypted = _files_with(git, commit, "GITCRYPT")
    if encrypted:
        raise UsageError(
            f"{git.folder} keeps {encrypted[0]} in git-crypt, so a sandbox would not get its content. "
            "Start from a commit that holds such files as they are, or leaves them out."
        )


def _files_with(git: Git, commit: str, pattern: str) -> list[str]:
    found = git.try_run("grep", "-lz", "--basic-regexp", "--no-color", "-e", pattern, commit, "--", ":/") or ""
    return [name.partition(":")[2] for name in nul_fields(found)]


def _absent_from_lfs(checkout: Checkout) -> list[str]:
    if not checkout.tree.pointers:
        return []
    objects = checkout.lfs_objects
    absent = (path for path, pointer in checkout.tree.pointers.items() if not (objects / pointer.place).exists())
    return [os.path.join(checkout.path, path) for path in absent]


def _add_submodules(contents: Contents, parent: Checkout, worktrees: list[Path]) -> None:
    if not parent.tree.gitlinks:
        return
    names = _submodule_names(parent)
    for inner_path in parent.tree.gitlinks:
        path = os.path.join(parent.path, inner_path)
        name = names.get(inner_path, inner_path)
        commit = parent.tree.files[inner_path]
        checkout = _find_copy(_places(worktrees, parent, name, path), commit, path)
        if not checkout and (worktrees[0] / path / ".git").exists():
            raise UsageError(
                f"Your copy of the submodule {path} lacks its commit {commit[:12]}. Run {UPDATE_SUBMODULES}."
            )
        contents.submodules.append(Submodule(path, parent.path, name, commit, checkout))
        if checkout:
            _add_submodules(contents, checkout, worktrees)


def _submodule_names(parent: Checkout) -> dict[str, str]:
    """The name under which git keeps each submodule, by its path."""
    blob = f"--blob={parent.commit}:.gitmodules"
    entries = parent.git.try_run("config", "-z", "--no-includes", blob, "--get-regexp", r"^submodule\..*\.path$") or ""
    names = {}
    for entry in nul_fields(entries):
        key, _, path = entry.partition("\n")
        name = key.removeprefix("submodule.").removesuffix(".path")
        if not os.path.isabs(name) and ".." not in name.split("/"):  # git refuses such names too
            names[path] = name
    return names


def _places(worktrees: list[Path], parent: Checkout, name: str, path: str) -> list[Path]:
    """Where a submodule's git directory may be. Each linked worktree keeps copies of its own."""
    return [
        parent.git_dir / "modules" / name,
        *(worktree / "modules" / name for worktree in parent.git_dir.glob("worktrees/*")),
        *(worktree / path / ".git" for worktree in worktrees),
    ]


def _find_copy(places: list[Path], commit: str, path: str) -> Checkout | None:
    for git_dir in places:
        if (git_dir / "objects").is_dir():
            # Its config names a work tree, which may be gone.
            git = Git(git_dir, GIT_DIR=".", GIT_WORK_TREE=".")
            if git.resolve(commit):
                return Checkout(git, git_dir, commit, read_tree(git, commit), path)
    return None

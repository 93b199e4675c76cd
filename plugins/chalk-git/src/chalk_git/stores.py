"""The git directories that go into sandboxes, and the commits that cannot."""

import os
from pathlib import Path

from chalk.sdk import UsageError
from chalk_git.git import Git

GITLINK = "160000"
# How a file begins when its real content is elsewhere, or needs a key.
_STAND_INS = {"lfs": ("Git LFS", "^version https://git-lfs"), "git-crypt": ("git-crypt", "GITCRYPT")}


def write_store(folder: Path, branch: str, commit: str) -> None:
    """A bare repository with one branch and no objects. Nothing in it comes from the user's config."""
    config = "[core]\n\tbare = true\n\trepositoryformatversion = "
    config += "0\n" if len(commit) == 40 else "1\n[extensions]\n\tobjectformat = sha256\n"
    for name in ("objects/pack", "refs/heads"):
        (folder / name).mkdir(parents=True)
    (folder / "config").write_text(config, encoding="utf-8")
    (folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n", encoding="utf-8")
    (folder / "packed-refs").write_text(f"{commit} refs/heads/{branch}\n", encoding="utf-8")


def copy_objects(source: Git, commit: str, store: Path, shallow: list[str]) -> None:
    """Copy what `commit` reaches into `store`, going no further back than the commits in `shallow`."""
    if shallow:
        (store / "shallow").write_text("".join(f"{each}\n" for each in shallow), encoding="ascii")
    wanted = "".join(f"--shallow {each}\n" for each in shallow) + f"{commit}\n"
    with open(pack := store / "objects/pack/pack-chalk.pack", "wb") as file:
        source.read("pack-objects", "--revs", "--stdout", "--delta-base-offset", input=wanted.encode(), stdout=file)
    Git(store, GIT_DIR=".")("index-pack", pack)


def files_of(git: Git, commit: str) -> dict[str, str]:
    """Each path in a commit, with its blob's id. A commit whose files would arrive wrong is refused."""
    files = {}
    for entry in git("ls-tree", "-rz", "--full-tree", commit).split("\0")[:-1]:
        about, _, path = entry.partition("\t")
        if about.startswith(GITLINK):
            raise UsageError(
                f"{git.folder} has a submodule at {path}, which Chalk cannot carry into a sandbox. "
                "Commit its files in its place, or use the submodule's own repository."
            )
        files[path] = about.rpartition(" ")[2]
    ids = [blob for path, blob in files.items() if os.path.basename(path) == ".gitattributes"]
    attributes = git("cat-file", "--batch", input="\n".join(ids).encode()) if ids else ""
    for driver, (name, mark) in _STAND_INS.items():
        if f"filter={driver}" in attributes:
            found = git.ask("grep", "-lz", "--basic-regexp", "--no-color", "-e", mark, commit, "--", ":/")
            if path := (found or "").partition("\0")[0].partition(":")[2]:
                raise UsageError(
                    f"{git.folder} keeps {path} in {name}, so a sandbox would not get its content. "
                    "Start from a commit that holds such files as they are, or leaves them out."
                )
    return files

"""The git directories that go into sandboxes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from chalk_git.git import Git, object_format

_CONFIGS = {
    "sha1": "[core]\n\tbare = true\n\trepositoryformatversion = 0\n",
    "sha256": "[core]\n\tbare = true\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n",
}


def write_bare(folder: Path, branch: str, commit: str, refs: Mapping[str, str] = {}) -> None:
    """A bare repository with one branch, `refs`, and no objects. Nothing in it comes from the user's config."""
    for name in ("objects/pack", "refs/heads"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "config").write_text(_CONFIGS[object_format(commit)], encoding="utf-8")
    (folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n", encoding="utf-8")
    refs = {**refs, f"refs/heads/{branch}": commit}
    lines = "".join(f"{target} {name}\n" for name, target in refs.items())
    (folder / "packed-refs").write_text(lines, encoding="utf-8", errors="surrogateescape")


def shallow_commits(git_dir: Path) -> set[str]:
    """Those at which a shallow clone's history ends."""
    boundary = git_dir / "shallow"
    if not boundary.exists():
        return set()
    return set(boundary.read_text(encoding="ascii").split())


def copy_objects(source: Git, tips: Iterable[str], bare: Path, shallow: list[str]) -> None:
    """Copy what `tips` reach into `bare`, going no further back than the commits in `shallow`."""
    if shallow:
        (bare / "shallow").write_text("".join(f"{each}\n" for each in shallow), encoding="ascii")
    wanted = "".join(f"--shallow {each}\n" for each in shallow) + "".join(f"{tip}\n" for tip in tips)
    pack = bare / "objects/pack/pack-chalk.pack"
    with open(pack, "wb") as file:
        source.read("pack-objects", "--revs", "--stdout", "--delta-base-offset", input=wanted.encode(), stdout=file)
    Git(bare, GIT_DIR=".")("index-pack", pack)

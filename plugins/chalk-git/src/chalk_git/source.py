"""`/src.git`: what a ticket's sandbox sees of the host's repository.

| In it | What |
|---|---|
| `objects`, `packed-refs` | The host's objects, with the ticket's branch, the base branches and the tags |
| `lfs/objects`, `lfs.sh` | The host's LFS content, and the filter that reads it |
| `modules/N` | The same again for each submodule that the host has |
| `submodules` | For each submodule: its path, its parent's path, its name and its commit, each ended by a NUL |
"""

import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from chalk.sdk import Mount
from chalk_git import lfs
from chalk_git.bare import copy_objects, shallow_commits, write_bare
from chalk_git.contents import Checkout, Contents

SOURCE = "/src.git"
SCRIPTS = Path(__file__).with_name("scripts")
_MAX_COPIED_COMMITS = 1000
_TAGS = "refs/tags/"
_OTHERS_MAY_LIST = stat.S_IROTH | stat.S_IXOTH


def write_source(folder: Path, contents: Contents, branch: str, bases: Sequence[str], *, mount: bool) -> list[Mount]:
    """Fill `folder`, and return the mounts that make it `/src.git`. Without `mount`, all is copied into it."""
    mounts = [Mount(folder, SOURCE), *_write_one(folder, SOURCE, contents.top, branch, bases, mount)]
    fields = []
    for number, submodule in enumerate(contents.submodules):
        fields += [submodule.path, submodule.parent or ".", submodule.name, submodule.commit]
        if submodule.checkout:
            place = f"modules/{number}"
            mounts += _write_one(folder / place, f"{SOURCE}/{place}", submodule.checkout, "main", (), mount)
    if fields:
        (folder / "submodules").write_bytes(os.fsencode("\0".join(fields) + "\0"))
    if any(checkout.tree.uses_lfs for checkout in contents.checkouts):
        shutil.copyfile(SCRIPTS / "lfs.sh", folder / "lfs.sh")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return mounts


def _write_one(
    bare: Path, target: str, checkout: Checkout, branch: str, bases: Sequence[str], mount: bool
) -> list[Mount]:
    refs, commits = _read_refs(checkout, [base for base in bases if base != branch])
    mounts = []
    if mount and _is_whole(checkout.git_dir) and _is_readable(checkout.git_dir / "objects"):
        write_bare(bare, branch, checkout.commit, refs)
        mounts.append(Mount(checkout.git_dir / "objects", f"{target}/objects"))
    else:
        _copy_recent_history(bare, checkout, branch, refs, commits)
    if checkout.tree.uses_lfs:
        objects = checkout.lfs_objects
        (bare / "lfs/objects").mkdir(parents=True)
        if mount and objects.is_dir() and _is_readable(objects):
            mounts.append(Mount(objects, f"{target}/lfs/objects"))
        else:
            lfs.copy(checkout.tree.pointers.values(), objects, bare / "lfs/objects")
    return mounts


def _read_refs(checkout: Checkout, bases: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The refs to write, with their objects' ids, and the commit that each of those ids stands for.

    A clone turns the source's branches into `origin/NAME`, and `clone.sh` turns `refs/host/X` into `refs/X`.
    """
    patterns = [pattern for base in bases for pattern in (f"refs/heads/{base}", f"refs/remotes/*/{base}")]
    listing = checkout.git("for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", _TAGS, *patterns)
    hosts = {}
    commits = {}
    for line in filter(None, listing.split("\n")):
        name, target, tagged = line.split(" ")
        hosts[name] = target
        commits[target] = tagged or target
    refs = {name: target for name, target in hosts.items() if name.startswith(_TAGS)}
    for name, target in hosts.items():
        if name.startswith("refs/remotes/") and not name.startswith("refs/remotes/origin/"):
            refs[name.replace("refs/", "refs/host/", 1)] = target
    for base in bases:
        local = hosts.get(f"refs/heads/{base}", "")
        remote = hosts.get(f"refs/remotes/origin/{base}", "")
        if local or remote:
            refs[f"refs/host/heads/{base}"] = local or remote
            refs[f"refs/heads/{base}"] = remote or local
    return refs, commits


def _copy_recent_history(
    bare: Path, checkout: Checkout, branch: str, refs: dict[str, str], commits: dict[str, str]
) -> None:
    tips = [checkout.commit, *(target for name, target in refs.items() if not name.startswith(_TAGS))]
    depth = f"--max-count={_MAX_COPIED_COMMITS}"
    if _is_partial(checkout.git_dir):  # It would have to download the files of older commits.
        depth = "--no-walk"
    lines = checkout.git("rev-list", "--parents", "--date-order", depth, *tips, "--").split("\n")
    parents = {line.split()[0]: line.split()[1:] for line in lines}
    copied = {*parents, *tips}
    shallow = copied & shallow_commits(checkout.git_dir)
    shallow |= {each for each in copied if each not in parents or not copied.issuperset(parents[each])}
    refs = {name: target for name, target in refs.items() if commits[target] in copied}
    write_bare(bare, branch, checkout.commit, refs)
    copy_objects(checkout.git, {*copied, *refs.values()}, bare, sorted(shallow))


def _is_partial(git_dir: Path) -> bool:
    return any(git_dir.glob("objects/pack/*.promisor"))


def _is_whole(git_dir: Path) -> bool:
    """Whether its own objects are all that its history needs."""
    borrows = (git_dir / "objects/info/alternates").exists()
    return not (borrows or _is_partial(git_dir) or (git_dir / "shallow").exists())


def _is_readable(folder: Path) -> bool:
    return os.getuid() != 0 or _is_public(str(folder))  # root's sandboxes run as another user


def _is_public(folder: str) -> bool:
    try:
        if os.stat(folder).st_mode & _OTHERS_MAY_LIST != _OTHERS_MAY_LIST:
            return False
        with os.scandir(folder) as entries:
            return all(_is_public_entry(entry) for entry in entries if not entry.name.startswith("tmp_"))
    except FileNotFoundError:  # git is repacking
        return False


def _is_public_entry(entry: os.DirEntry[str]) -> bool:
    if entry.is_dir():
        return _is_public(entry.path)
    return bool(entry.stat().st_mode & stat.S_IROTH)

"""For tickets: the sandbox borrows the host's objects, and commits come back in a bundle."""

import asyncio
import contextlib
import functools
import re
import shlex
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

from chalk import Repo
from chalk.sdk import Fault, GitTransport, Mount, Sandbox, SandboxLost, UsageError, cache_dir
from chalk_git import lfs
from chalk_git.bundles import MAX_BUNDLE, Refused, Work, receive
from chalk_git.contents import GITLINK, Contents, find_contents
from chalk_git.git import FULL_ID, without_hooks
from chalk_git.image import check_image
from chalk_git.repository import USUAL_BASES, Repository
from chalk_git.source import SCRIPTS, write_source

BUNDLE = "/chalk/out.bundle"
SUBMODULE_EDITS = "/chalk/submodules.diff"
_REF = re.compile(r"^refs/(?:heads/)?(\S{1,200}) ([0-9a-f]+)$", re.MULTILINE)
_SCRIPT_S = 600
_MAX_BACKDATED = 25_000  # Backdating has every file read once more. With more files, it is quicker to wait.


class Shared(GitTransport):
    """Clones `repo.commit` to `/work/repo` as `branch`, in a sandbox from `ticket_spec`.

    The clone also has the tags, and `base_branch`, `main` and `master` where the host does.
    """

    def __init__(
        self, repo: Repo, branch: str = "main", *, repository: Repository | None = None, base_branch: str = ""
    ) -> None:
        super().__init__(repo)
        self.repository = repository or Repository(Path(repo.source))
        self._branch = branch
        # The base may have been given as `origin/develop`.
        names = (base_branch, base_branch.partition("/")[2], *USUAL_BASES)
        self._bases = [name for name in dict.fromkeys(names) if name]
        self._commits_seen: set[str] = set()
        self.base = ""
        """The commit that the next one goes on top of. The caller moves it on when it keeps a commit."""
        self.search_path = ""
        """The sandbox's PATH. `deliver` sets it."""

    @functools.cached_property
    def contents(self) -> Contents:
        """What is cloned. The first use blocks."""
        name = self.repo.commit
        if FULL_ID.fullmatch(name):
            return find_contents(self.repository, name)
        commit = self.repository.git.resolve(name)
        if not commit:
            raise UsageError(f"{self.repository.root} has no commit {name!r}.")
        return find_contents(self.repository, commit)

    @property
    def files(self) -> dict[str, str]:
        """The paths that are cloned, with their blobs' ids."""
        return self.contents.top.tree.files

    async def prepare(self, *, mount: bool = True) -> Sequence[Mount]:
        """Without `mount`, or where the objects cannot be mounted, those of the latest commits are copied."""
        return await asyncio.to_thread(self._write_source, mount)

    def _write_source(self, mount: bool) -> list[Mount]:
        self.base = self.contents.top.commit
        cache_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        bare = Path(tempfile.mkdtemp(prefix="source-", dir=cache_dir()))
        weakref.finalize(self, shutil.rmtree, bare, ignore_errors=True)
        return write_source(bare, self.contents, self._branch, self._bases, mount=mount)

    async def deliver(self, sandbox: Sandbox, *, for_edits: bool = True) -> None:
        variables = {}
        if for_edits:
            variables["AGE_BY"] = "backdating" if len(self.files) <= _MAX_BACKDATED else "waiting"
        if for_edits and self.contents.top.tree.has_attributes:
            variables["CHECK_LINE_ENDS"] = "1"
        # What the image lacks says more than the clone's failure does, so its error comes first.
        search_path, cloned = await asyncio.gather(
            check_image(sandbox),
            self._scripts(sandbox, self._clone, variables=variables),
            return_exceptions=True,
        )
        if isinstance(search_path, BaseException):
            raise search_path
        if isinstance(cloned, BaseException):
            raise cloned
        self.search_path = search_path

    @property
    def _clone(self) -> list[str]:
        return ["clone.sh", self._branch, *self.repository.author]

    async def collect(self, sandbox: Sandbox, message: str, bundle: Path) -> Work:
        """Commit the tree on top of `base`, and bring the commit to the host by way of the file `bundle`."""
        with contextlib.suppress(Refused):
            work = await self._take(sandbox, message, bundle)
            if not any(change.mode == GITLINK and change.new for change in work.changes):
                return work
        try:  # Few loops need a repair, so only a second try pays for looking for one.
            return await self._take(sandbox, message, bundle, repair=True)
        except Refused:
            await self.unstage(sandbox)  # While a refused file is staged, ignoring it would not keep it out.
            raise

    async def _take(self, sandbox: Sandbox, message: str, bundle: Path, *, repair: bool = False) -> Work:
        calls = (["commit.sh", message, "--allow-empty"], ["export.sh", self.base])
        try:
            if repair:
                wanted = f"{self.base}\n^{self.contents.top.commit}\n".encode()
                pack = self.repository.git.read("pack-objects", "--revs", "--stdout", input=wanted)
                await self._scripts(sandbox, self._clone, *calls, input=pack, variables={"REPAIR_CLONE": "1"})
            else:
                await self._scripts(sandbox, *calls)
            with open(bundle, "wb") as file:
                async for chunk in sandbox.read_chunks(BUNDLE, max_bytes=MAX_BUNDLE):
                    file.write(chunk)
        except SandboxLost:
            raise
        except Fault as error:
            raise Refused(str(error)) from None
        work = await asyncio.to_thread(receive, self.repository, bundle, self.base, message, len(self.files))
        if self.contents.top.tree.uses_lfs:
            await self._take_lfs_objects(sandbox, work)
        return work

    async def _take_lfs_objects(self, sandbox: Sandbox, work: Work) -> None:
        """A commit holds only the pointer to a file in LFS, so the content comes out by itself."""
        git = self.repository.git
        objects = self.contents.top.lfs_objects
        known = set(self.contents.top.tree.pointers.values())
        blobs = {change.path: change.new for change in work.changes if change.new}
        for path, pointer in lfs.pointers_among(git, blobs).items():
            if pointer in known or (objects / pointer.place).exists():
                continue
            try:
                await lfs.fetch(sandbox, pointer, objects)
            except SandboxLost:
                raise
            except Fault as error:
                raise Refused(f"{path} is a Git LFS pointer to content that is not there. {error}") from None

    async def newly_set_aside(self, sandbox: Sandbox) -> list[str]:
        """The stash and the branches in which work that `collect` would not take was left since this was last asked."""
        refs = await self._list_refs(sandbox)
        new = {name for name, commit in refs.items() if commit != self.base and commit not in self._commits_seen}
        self._commits_seen.update(refs.values())
        new.difference_update(self._bases)
        if not new:
            return []
        unmerged = await self._list_refs(sandbox, "--no-merged=HEAD", f"--no-merged={self.base}")
        return sorted(new.intersection(unmerged))

    async def _list_refs(self, sandbox: Sandbox, *filters: str) -> dict[str, str]:
        command = ["git", "for-each-ref", "--format=%(refname) %(objectname)", *filters, "refs/heads", "refs/stash"]
        # In a ticket `root` is the student's own user. Such a command starts faster, as the proctor need not fork.
        ran = await sandbox.run(command, env={"PATH": self.search_path}, root=True, timeout_s=_SCRIPT_S)
        return dict(_REF.findall(ran.stdout))

    async def edited_submodules(self, sandbox: Sandbox) -> list[str]:
        """The submodules with changes inside, which `collect` cannot take. The diff is then in `SUBMODULE_EDITS`."""
        if not self.contents.submodules:
            return []
        edited = (await self._scripts(sandbox, ["submodules.sh", "edits"])).split("\0")
        return [each.path for each in self.contents.submodules if each.path in edited]

    async def ignore_in_submodules(self, sandbox: Sandbox) -> None:
        """Have submodules ignore what is now untracked in them, so that it is no edit and survives `reset`."""
        if self.contents.submodules:
            await self._scripts(sandbox, ["submodules.sh", "ignore"])

    async def reset(self, sandbox: Sandbox, commit: str | None = None) -> None:
        """Put the tree back to `commit`, or to `base`. Ignored files stay."""
        calls = [["reset.sh"]]
        if self.contents.submodules:
            calls.append(["submodules.sh", "reset"])
        await self._scripts(sandbox, *calls, variables={"BASE": commit or self.base})

    async def uncommit(self, sandbox: Sandbox, commit: str) -> None:
        """Leave what `commit` changed, and nothing later, as uncommitted changes to `base`."""
        await self.reset(sandbox, commit)
        await self.unstage(sandbox)

    async def unstage(self, sandbox: Sandbox) -> None:
        """Leave the files as they are, as uncommitted changes to `base`."""
        await sandbox.run(["git", "reset", "--quiet", self.base], env=without_hooks({}), timeout_s=_SCRIPT_S)

    async def apply(self, sandbox: Sandbox, commit: str) -> bool:
        """Add the changes of a commit that only the host may have to the files. False if they do not apply."""
        patch = self.repository.git.read("diff-tree", "--patch", "--binary", f"{commit}^", commit, "--")
        ran = await sandbox.run(["git", "apply", "--whitespace=nowarn"], input=patch, merge=True, timeout_s=_SCRIPT_S)
        return ran.ok

    async def _scripts(
        self, sandbox: Sandbox, *calls: Sequence[str], input: bytes = b"", variables: Mapping[str, str] = {}
    ) -> str:
        """Run scripts in turn, each with its arguments. One process for all costs less than one for each."""
        name, email = self.repository.author
        env = without_hooks({"BASE": self.base, "GIT_CONFIG_GLOBAL": "/chalk/gitconfig", **variables})
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": email}
        *earlier, last = (f"set -- {shlex.join(words)}\n{_source_of(script)}" for script, *words in calls)
        command = "set -e\n" + "".join(f"({text})\n" for text in earlier) + last
        ran = await sandbox.run(
            command, input=input, env=env, cwd="/work", merge=True, timeout_s=_SCRIPT_S, max_output=4000
        )
        if not ran.ok:
            names = " or ".join(script for script, *_ in calls)
            raise Fault(f"{names} failed in the sandbox, with status {ran.returncode}. {ran.stdout.strip()}")
        return ran.stdout


@functools.cache
def _source_of(script: str) -> str:
    return (SCRIPTS / script).read_text(encoding="utf-8")

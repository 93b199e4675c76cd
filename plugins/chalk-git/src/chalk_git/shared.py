"""For tickets: the sandbox borrows the host's objects, and commits come back in a bundle."""

import asyncio
import contextlib
import functools
import os
import shlex
import shutil
import stat
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from chalk import Repo
from chalk.sdk import Fault, GitTransport, Mount, Sandbox, SandboxLost, UsageError, cache_dir
from chalk_git.bundles import MAX_BUNDLE, Refused, Work, receive
from chalk_git.git import check_version, without_hooks
from chalk_git.repository import Repository
from chalk_git.stores import GITLINK, copy_objects, files_of, write_store

SOURCE, BUNDLE = "/src.git", "/chalk/out.bundle"
SCRIPTS = Path(__file__).with_name("scripts")
_SCRIPT_S = 600
_OLDEST_BASH = (5, 2)
_MAX_BACKDATED = 10_000  # a larger clone ages by itself, and would only have every file read again
# Any bash can run this.
_CHECK = """
echo "${BASH_VERSINFO[0]} ${BASH_VERSINFO[1]}"
for program; do command -v "$program" >/dev/null || echo "$program"; done
echo; git version || :
"""


class Shared(GitTransport):
    """Clones `repo.commit` to `/work/repo` as `branch`, in a sandbox from `ticket_spec`.

    Where the objects cannot be lent as they are, or with `lend=False`, the one commit's are copied instead.
    """

    def __init__(
        self, repo: Repo, branch: str = "main", *, repository: Repository | None = None, lend: bool = True
    ) -> None:
        super().__init__(repo)
        self.repository = repository or Repository(Path(repo.source))
        self._branch, self._lend = branch, lend
        self.base = self._cloned = ""
        """The commit that the next one goes on top of. The caller moves it on when it keeps a commit."""
        self.files: dict[str, str] = {}
        """The paths that were cloned, with their blobs' ids."""

    async def prepare(self) -> Sequence[Mount]:
        return await asyncio.to_thread(self._write_source)

    def _write_source(self) -> list[Mount]:
        repository = self.repository
        if not (commit := repository.git.resolve(self.repo.commit)):
            raise UsageError(f"{repository.root} has no commit {self.repo.commit!r}.")
        self.base = self._cloned = commit
        self.files = files_of(repository.git, commit)
        cache_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        store = Path(tempfile.mkdtemp(prefix="source-", dir=cache_dir()))
        weakref.finalize(self, shutil.rmtree, store, ignore_errors=True)
        write_store(store, self._branch, commit)
        mounts = [Mount(store, SOURCE)]
        if self._lend and _can_lend(repository):
            mounts.append(Mount(repository.objects, f"{SOURCE}/objects"))
        else:
            copy_objects(repository.git, commit, store, shallow=[commit])
        for path in (store, *store.rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o644)
        return mounts

    async def deliver(self, sandbox: Sandbox, programs: Sequence[str] = (), *, for_edits: bool = True) -> None:
        """`programs` are what the caller needs in the image, beside what the scripts do."""
        check = ["bash", "-c", _CHECK, "check", "git", "rm", *programs]
        clone = self._clone
        backdate = len(self.files) <= _MAX_BACKDATED
        checked, cloned = await asyncio.gather(
            sandbox.run(check, cwd="/work", timeout_s=_SCRIPT_S),
            self._scripts(sandbox, clone, FOR_EDITS="1" if for_edits else "", BACKDATE="1" if backdate else ""),
            return_exceptions=True,
        )
        if isinstance(checked, BaseException):
            raise checked
        if not checked.ok:
            raise Fault(f"The sandbox's bash does not work. {checked.output[-2000:]}")
        report, _, git = checked.stdout.partition("\n\n")
        major, minor, *missing = report.split()
        if (int(major), int(minor)) < _OLDEST_BASH:
            raise Fault(f"The sandbox has bash {major}.{minor}, and tickets need 5.2 or newer. Choose a newer --image.")
        if missing:
            raise Fault(f"The sandbox has no {' or '.join(missing)} on its PATH. Install that, or choose an --image.")
        check_version(git, "The sandbox")
        if cloned:
            raise cloned

    @property
    def _clone(self) -> list[str]:
        return ["clone.sh", self._branch, *self.repository.author]

    async def collect(self, sandbox: Sandbox, message: str, bundle: Path) -> Work:
        """Commit the tree on top of `base`, and bring the commit to the host by way of the file `bundle`."""
        with contextlib.suppress(Refused):
            work = await self._take(sandbox, message, bundle)
            if all(change.mode != GITLINK for change in work.changes):
                return work
        try:  # looking for what to mend would cost every loop, and few need it
            return await self._take(sandbox, message, bundle, mend=True)
        except Refused:
            await self._unstage(sandbox)  # or ignoring what was refused would not keep it out
            raise

    async def _take(self, sandbox: Sandbox, message: str, bundle: Path, *, mend: bool = False) -> Work:
        calls = (["commit.sh", message, "--allow-empty"], ["export.sh", self.base])
        try:
            if mend:
                wanted = f"{self.base}\n^{self._cloned}\n".encode()
                pack = self.repository.git.read("pack-objects", "--revs", "--stdout", input=wanted)
                await self._scripts(sandbox, self._clone, *calls, input=pack, MEND="1")
            else:
                await self._scripts(sandbox, *calls)
            with open(bundle, "wb") as file:
                async for chunk in sandbox.read_chunks(BUNDLE, max_bytes=MAX_BUNDLE):
                    file.write(chunk)
        except SandboxLost:
            raise
        except Fault as error:
            raise Refused(str(error)) from None
        return await asyncio.to_thread(receive, self.repository, bundle, self.base, message, len(self.files))

    async def reset(self, sandbox: Sandbox, commit: str | None = None) -> None:
        """Put the tree back to `commit`, or to `base`. Ignored files stay."""
        await self._scripts(sandbox, ["reset.sh"], BASE=commit or self.base)

    async def uncommit(self, sandbox: Sandbox, commit: str) -> None:
        """Leave what `commit` changed, and nothing later, as uncommitted changes to `base`."""
        await self.reset(sandbox, commit)
        await self._unstage(sandbox)

    async def _unstage(self, sandbox: Sandbox) -> None:
        await sandbox.run(["git", "reset", "--quiet", self.base], env=without_hooks({}), timeout_s=_SCRIPT_S)

    async def apply(self, sandbox: Sandbox, commit: str) -> bool:
        """The same, in a fresh clone, for a commit that only the host may have. False if it does not apply."""
        patch = self.repository.git.read("diff-tree", "--patch", "--binary", f"{commit}^", commit, "--")
        ran = await sandbox.run(["git", "apply", "--whitespace=nowarn"], input=patch, merge=True, timeout_s=_SCRIPT_S)
        return ran.ok

    async def _scripts(self, sandbox: Sandbox, *calls: Sequence[str], input: bytes = b"", **variables: str) -> None:
        """Run scripts in turn, each with its arguments. One process for all costs less than one for each."""
        name, email = self.repository.author
        env = without_hooks({"BASE": self.base, "GIT_CONFIG_GLOBAL": "/chalk/gitconfig", **variables})
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": email}
        command = "set -e\n" + "".join(
            f"(set -- {shlex.join(words)}\n{_source_of(script)})\n" for script, *words in calls
        )
        ran = await sandbox.run(
            command, input=input, env=env, cwd="/work", merge=True, timeout_s=_SCRIPT_S, max_output=4000
        )
        if not ran.ok:
            names = " or ".join(script for script, *_ in calls)
            raise Fault(f"{names} failed in the sandbox, with status {ran.returncode}. {ran.stdout.strip()}")


@functools.cache
def _source_of(script: str) -> str:
    return (SCRIPTS / script).read_text(encoding="utf-8")


def _can_lend(repository: Repository) -> bool:
    """Whether the object store is whole by itself, and the sandbox's user may read all of it."""
    objects = repository.objects
    borrows = (objects / "info/alternates").exists() or any(objects.glob("pack/*.promisor"))
    if borrows or (repository.common / "shallow").exists():
        return False
    return os.getuid() != 0 or _is_public(str(objects))  # root's sandboxes run as another user


def _is_public(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return os.stat(folder).st_mode & 0o005 == 0o005 and all(
                _is_public(entry.path) if entry.is_dir() else entry.stat().st_mode & stat.S_IROTH
                for entry in entries
                if not entry.name.startswith("tmp_")
            )
    except FileNotFoundError:  # git is repacking
        return False

"""Opening or updating a pull request, with the forge's own program."""

import re
import shutil
from dataclasses import dataclass

from chalk.sdk import ChalkError
from chalk_git.git import call_with_terminal
from chalk_git.repository import Repository
from chalk_tickets.forge import Forge

_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?|ssh|git)://(?:[^/]*@)?(?P<host>[\w.-]+)(?P<port>:\d+)?/|(?:[\w.-]+@)?(?P<ssh_host>[\w.-]+):)"
    r"/?(?P<path>[\w.~-]+(?:/[\w.~-]+?)+?)(?:\.git)?/?"
)
_OTHER_FORGES = re.compile("bitbucket|azure|visualstudio|gitea|forgejo|codeberg|gerrit|sr\\.ht")


@dataclass(frozen=True)
class Remote:
    url: str
    host: str = ""
    """Empty for a folder, and for a nickname from the user's SSH config."""
    path: str = ""
    """`owner/name`. Empty for a folder."""

    @classmethod
    def named(cls, repository: Repository, name: str) -> "Remote | None":
        expanded = repository.git.ask("remote", "get-url", "--", name)
        if not expanded:
            return None
        for url in (expanded, repository.git.ask("config", f"remote.{name}.url") or ""):
            found = _ADDRESS.fullmatch(url)
            if found:
                host = found["host"] or found["ssh_host"]
                if (found["scheme"] or "").startswith("http"):
                    host += found["port"] or ""
                is_nickname = "." not in host or re.match(r"(github|gitlab)\.com-", host)
                return cls(url, "" if is_nickname else host.removeprefix("ssh."), found["path"])
        return cls(expanded)

    @property
    def forge(self) -> Forge | None:
        place = (self.host or self.url).lower()
        if "gitlab" in place:
            return Forge.GITLAB
        return None if _OTHER_FORGES.search(self.host) else Forge.GITHUB


@dataclass(frozen=True)
class PullRequest:
    title: str
    body: str
    branch: str
    base: str
    source: Remote
    target: Remote
    is_draft: bool

    @property
    def is_from_fork(self) -> bool:
        return bool(self.source.path and self.target.path) and self.source.path != self.target.path


def can_open(forge: Forge | None) -> bool:
    return bool(forge and shutil.which(forge.program))


def open_or_update(repository: Repository, forge: Forge, request: PullRequest) -> str:
    """Returns what the forge's program printed, which is the request's address."""
    create, update = _for_glab(request) if forge == Forge.GITLAB else _for_gh(request)
    if request.is_draft:
        create.append("--draft")
    ran = call_with_terminal(repository.root, forge.program, *create)
    if ran.returncode and "already exists" in ran.stderr + ran.stdout:
        ran = call_with_terminal(repository.root, forge.program, *update)
    if ran.returncode:
        raise ChalkError(f"{request.branch} was pushed, but {forge.program} failed. {ran.stderr.strip()}")
    return ran.stdout.strip()


def _for_gh(request: PullRequest) -> tuple[list[str], list[str]]:
    target = request.target
    head = request.branch
    if request.is_from_fork:
        head = f"{request.source.path.partition('/')[0]}:{head}"
    base = [f"--base={request.base}"] if request.base else []
    words = [f"--body={request.body}"]
    if target.path:
        words.append("--repo=" + "/".join(filter(None, [target.host, target.path])))
    return ["pr", "create", f"--head={head}", *base, f"--title={request.title}", *words], ["pr", "edit", head, *words]


def _for_glab(request: PullRequest) -> tuple[list[str], list[str]]:
    target = request.target
    base = [f"--target-branch={request.base}"] if request.base else []
    words = [f"--description={request.body}", "--yes"]
    if target.path:
        words.append(f"--repo=https://{target.host}/{target.path}" if target.host else f"--repo={target.path}")
    create = ["mr", "create", f"--source-branch={request.branch}", *base, f"--title={request.title}", *words]
    if request.source.path:  # glab would otherwise guess among the remotes
        create.append(f"--head={request.source.path}")
    return create, ["mr", "update", request.branch, *words]

"""Opening or updating a pull request, with the forge's own program."""

import re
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
        expanded = repository.git.try_run("remote", "get-url", "--", name)
        if not expanded:
            return None
        for url in (expanded, repository.git.try_run("config", f"remote.{name}.url") or ""):
            found = _ADDRESS.fullmatch(url)
            if found:
                return cls(url, _web_host(found), found["path"])
        return cls(expanded)

    @property
    def forge(self) -> Forge | None:
        place = (self.host or self.url).lower()
        if "gitlab" in place:
            return Forge.GITLAB
        if _OTHER_FORGES.search(self.host):
            return None
        return Forge.GITHUB


def _web_host(address: re.Match[str]) -> str:
    """Empty for a nickname from the user's SSH config."""
    host = address["host"] or address["ssh_host"]
    if address["scheme"] in ("http", "https"):
        host += address["port"] or ""
    if "." not in host or re.match(r"(github|gitlab)\.com-", host):
        return ""
    return host.removeprefix("ssh.")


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


def open_or_update(repository: Repository, forge: Forge, pull_request: PullRequest) -> str:
    """Returns what the forge's program printed, which is the pull request's address."""
    if forge == Forge.GITLAB:
        create, update = _for_glab(pull_request)
    else:
        create, update = _for_gh(pull_request)
    if pull_request.is_draft:
        create.append("--draft")
    ran = call_with_terminal(repository.root, forge.program, *create)
    if ran.returncode and "already exists" in ran.stderr + ran.stdout:
        ran = call_with_terminal(repository.root, forge.program, *update)
    if ran.returncode:
        raise ChalkError(f"{pull_request.branch} was pushed, but {forge.program} failed. {ran.stderr.strip()}")
    return ran.stdout.strip()


def _for_gh(pull_request: PullRequest) -> tuple[list[str], list[str]]:
    target = pull_request.target
    head = pull_request.branch
    if pull_request.is_from_fork:
        head = f"{pull_request.source.path.partition('/')[0]}:{head}"
    for_both = [f"--body={pull_request.body}"]
    if target.host:
        for_both.append(f"--repo={target.host}/{target.path}")
    elif target.path:
        for_both.append(f"--repo={target.path}")
    create = ["pr", "create", f"--head={head}"]
    if pull_request.base:
        create.append(f"--base={pull_request.base}")
    create += [f"--title={pull_request.title}", *for_both]
    return create, ["pr", "edit", head, *for_both]


def _for_glab(pull_request: PullRequest) -> tuple[list[str], list[str]]:
    target = pull_request.target
    for_both = [f"--description={pull_request.body}", "--yes"]
    if target.host:
        for_both.append(f"--repo=https://{target.host}/{target.path}")
    elif target.path:
        for_both.append(f"--repo={target.path}")
    create = ["mr", "create", f"--source-branch={pull_request.branch}"]
    if pull_request.base:
        create.append(f"--target-branch={pull_request.base}")
    create += [f"--title={pull_request.title}", *for_both]
    if pull_request.source.path:  # glab would otherwise guess among the remotes
        create.append(f"--head={pull_request.source.path}")
    return create, ["mr", "update", pull_request.branch, *for_both]

"""Making a ticket's commits fit a team's rules. Their files never change, so what was verified stays verified."""

import re
from dataclasses import dataclass

from chalk.sdk import ChalkError, UsageError
from chalk_git.git import call_with_terminal
from chalk_tickets.base import BaseBranch
from chalk_tickets.ticket import BRANCHES, DETENTIONS, TRAILER, Ticket

_IDENT = re.compile(r"(?P<name>.*) <(?P<email>.*)> (?P<date>\d+ \S+)")


@dataclass(frozen=True)
class CommitRules:
    sign: bool
    sign_off: bool
    template: str

    def __post_init__(self) -> None:
        # Chalk knows a commit that has not passed by its subject.
        if self.template and "{subject}" not in self.template.strip().partition("\n")[0]:
            raise UsageError("The first line of `commit_template` needs {subject}, as in: feat({ticket}): {subject}")


@dataclass(frozen=True)
class _Commit:
    id: str
    tree: str
    parents: list[str]
    author: str
    committer_email: str
    is_signed: bool
    message: str


def apply_rules(ticket: Ticket, tip: str, base: BaseBranch | None, rules: CommitRules) -> str:
    """Rewrite the ticket's commits that break `rules`, move its branch, and return the new tip."""
    if not (rules.sign or rules.sign_off or rules.template):
        return tip
    _, email = ticket.repository.author
    replaced: dict[str, str] = {}
    for commit in _own_commits(ticket, tip, base):
        is_users = commit.committer_email == email
        message = commit.message
        if is_users:
            message = _message(ticket, message, rules)
        parents = [replaced.get(parent, parent) for parent in commit.parents]
        lacks_signature = rules.sign and is_users and not commit.is_signed
        if lacks_signature or message != commit.message or parents != commit.parents:
            replaced[commit.id] = _write(ticket, commit, parents, message, sign=rules.sign)
    if tip not in replaced:
        return tip
    ticket.repository.replace(ticket.branch, tip, replaced[tip])
    ticket.follow_rewrite(replaced)
    ticket.say(f"Rewrote {len(replaced)} commits to fit your rules for messages and signing. No file changed.")
    return replaced[tip]


def _own_commits(ticket: Ticket, tip: str, base: BaseBranch | None) -> list[_Commit]:
    """Parents first."""
    git = ticket.repository.git
    if base:
        others = list(base.refs.values())
    else:
        others = [f"--exclude={BRANCHES}*", f"--exclude={DETENTIONS}*", "--branches"]
        # With no branch to compare with, a commit from before the spec is still not the ticket's.
        with_spec = git("rev-list", "--reverse", tip, "--not", *others, "--", ticket.spec_path).split()
        if with_spec:
            others.append(f"{with_spec[0]}^@")
    ids = git("rev-list", "--reverse", "--topo-order", tip, "--not", *others, "--").split()
    return [_parse(id, git("cat-file", "commit", id)) for id in ids]


def _parse(id: str, text: str) -> _Commit:
    header, _, message = text.partition("\n\n")

    def values(name: str) -> list[str]:
        return re.findall(rf"^{name} (.*)", header, re.MULTILINE)

    committer_email = values("committer")[0].partition("<")[2].partition(">")[0]
    is_signed = bool(values("gpgsig(?:-sha256)?"))
    return _Commit(id, values("tree")[0], values("parent"), values("author")[0], committer_email, is_signed, message)


def _message(ticket: Ticket, message: str, rules: CommitRules) -> str:
    name = re.escape(ticket.name)
    by_chalk = re.fullmatch(rf"{name}: (.*)((?:\n+(?:{TRAILER}|Signed-off-by): .*)*)\s*", message)
    # A subject that the template made may look like one of Chalk's own.
    if rules.template and by_chalk and message.partition("\n")[0] not in ticket.record.reworded:
        subject, trailers = by_chalk.groups()
        text = rules.template.strip().replace("{ticket}", ticket.name).replace("{subject}", subject)
        message = _with_trailers(ticket, text, trailers.split("\n"))
        ticket.update(reworded=[*ticket.record.reworded, message.partition("\n")[0]])
    sign_off = "Signed-off-by: {} <{}>".format(*ticket.repository.author)
    if rules.sign_off and sign_off not in message.split("\n"):
        message = _with_trailers(ticket, message, [sign_off])
    return message


def _with_trailers(ticket: Ticket, message: str, trailers: list[str]) -> str:
    """git adds them to the message's own last block of trailers, if it has one."""
    options = [f"--trailer={trailer}" for trailer in trailers if trailer]
    text = f"{message.rstrip()}\n".encode(errors="surrogateescape")
    return ticket.repository.git("interpret-trailers", "--no-divider", *options, input=text).rstrip()


def _write(ticket: Ticket, commit: _Commit, parents: list[str], message: str, *, sign: bool) -> str:
    author = _IDENT.fullmatch(commit.author)
    env = {}
    if author:
        env = {f"GIT_AUTHOR_{key.upper()}": value for key, value in author.groupdict().items()}
    options = [word for parent in parents for word in ("-p", parent)]
    options.append("--gpg-sign" if sign else "--no-gpg-sign")
    # The key may need a passphrase.
    ran = call_with_terminal(ticket.repository.root, "git", "commit-tree", commit.tree, *options, "-m", message, **env)
    if ran.returncode:
        raise ChalkError(f"{commit.id[:12]} could not be rewritten, so nothing was pushed. {ran.stderr.strip()}")
    return ran.stdout.strip()

"""The user's `pre-push` hook, which runs unless it could run something that a student wrote."""

import os
import re
import subprocess
import sys
from pathlib import Path

from chalk.sdk import ChalkError
from chalk_git.bundles import changes_between
from chalk_git.git import configured_hooks, users_config
from chalk_git.repository import uncommitted
from chalk_tickets.base import Base
from chalk_tickets.ticket import TRAILER, Ticket

_MAX_SCRIPT = 1 << 20
_MAX_SCRIPTS = 50
_GIT = r"\bgit\b[^\n;|&#]*?(?<![\w./-])"
_EXTRACTING = "checkout|checkout-index|switch|worktree|archive|clone|restore|read-tree|reset|merge|rebase|cherry-pick"
# A hook gets the id of the pushed commit. These are the ways to turn that into files, or into commands.
_TAKES_FILES = re.compile(
    rf"{_GIT}(?:{_EXTRACTING}|apply|am)(?![\w./-])"
    rf"|{_GIT}(?:show|cat-file)\b[^\n;]*(?:\|\s*(?:\S*/)?(?:\w*sh|python[\d.]*|node|perl|ruby|make|tee)\b|[^2]>\s*(?!/dev/null|&)\S)"
    r"|(?:\beval\b|\bsource\b|(?:^|\s)\.\s|\w*sh\s+(?:-c|<))[^\n]*\bgit\b[^\n]*\b(?:show|cat-file)\b"
)
_PATH_LIKE = re.compile(r"[\w.-]+(?:/[\w.-]+)*")


def run_pre_push(ticket: Ticket, base: Base | None, remote: str, url: str, tip: str, remote_tip: str) -> None:
    """Run the hook as git would, or say why not. Raises if it refuses the push."""
    root = ticket.repository.root
    folder = root / (users_config(root, "--type=path", "core.hooksPath") or ticket.repository.common / "hooks")
    unrun = [name for name in ("pre-commit", "commit-msg") if os.access(folder / name, os.X_OK)]
    if unrun:
        ticket.say(f"Your {' and '.join(unrun)} hook did not see these commits, which were made in the sandbox.")
    if configured_hooks(root):
        ticket.say("The hooks that your git config defines are not run.")
    hook = folder / "pre-push"
    if not os.access(hook, os.X_OK):
        return
    danger = _danger(ticket, base, hook, tip)
    if danger:
        ticket.say(f"warning: Your pre-push hook was not run, as it could run the agent's code here: {danger}")
        return
    ref = f"refs/heads/{ticket.branch}"
    update = f"{ref} {tip} {ref} {remote_tip or '0' * len(tip)}\n"
    # Like git, bash also starts a hook that has no `#!` line.
    command = ["bash", "-c", '"$0" "$@"', str(hook), remote, url]
    ran = subprocess.run(command, cwd=root, input=update.encode(), stdout=sys.stderr, check=False)
    if ran.returncode:
        raise ChalkError(f"Your pre-push hook refused the push, with status {ran.returncode}. --no-verify skips it.")
    ticket.say("Your pre-push hook passed. It saw the commits, and this checkout's files, which are not the ticket's.")


def _danger(ticket: Ticket, base: Base | None, hook: Path, tip: str) -> str:
    repository = ticket.repository
    checkouts = {repository.root}
    if hook.resolve().is_relative_to(repository.common.parent) and not hook.is_relative_to(repository.common):
        checkouts.add(repository.common.parent)  # a linked worktree may use the hooks in the main one's tree
    for checkout in checkouts:
        if _holds_students_work(ticket, base, checkout, tip):
            return f"{checkout} holds work of the agent's. Switch to another branch to have it run."
    scripts = _scripts_from(hook, repository.root)
    for path, text in scripts.items():
        if "\0" in text:
            return f"{path} is no script, so Chalk cannot tell what it does."
        found = _TAKES_FILES.search(re.sub(r"(?m)^\s*#.*", "", text))
        if found:
            return f"{path} takes files from commits, with `{found[0].strip()[:80]}`."
    return ""


def _holds_students_work(ticket: Ticket, base: Base | None, checkout: Path, tip: str) -> bool:
    git = ticket.repository.git
    # Work counts as read once the base branch has it: the remote's, if there is one.
    merged = [next(iter(base.refs.values()))] if base else []
    if git("-C", checkout, "rev-list", "-1", f"--grep=^{TRAILER}: ", "HEAD", "--not", *merged, "--"):
        return True
    changed = {change.path for change in changes_between(git, ticket.history(tip).fork, tip)}
    untracked = git("-C", checkout, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    return not changed.isdisjoint([*uncommitted(checkout), *untracked])


def _scripts_from(hook: Path, root: Path) -> dict[Path, str]:
    """The hook's text, and that of the scripts that it names, and so on."""
    scripts: dict[Path, str] = {}
    # Husky's generated hook starts the one of the same name in the folder above.
    waiting = [hook.parent.parent / hook.name, hook.with_suffix(".legacy"), *hook.with_suffix(".d").glob("*"), hook]
    while waiting and len(scripts) < _MAX_SCRIPTS:
        path = waiting.pop()
        if path in scripts or not os.path.isfile(path):
            continue
        with open(path, "rb") as file:
            text = file.read(_MAX_SCRIPT).decode(errors="replace")
        if path != hook and "\0" in text:
            continue  # a program that the hook starts, such as its shell
        scripts[path] = text
        for word in set(_PATH_LIKE.findall(text)):
            names = (word, word.partition("/")[2])  # the first part may be a variable's name
            near = (folder / name for folder in (root, path.parent) for name in names)
            waiting += [each for each in (*near, Path("/", word)) if _is_script(each)]
    return scripts


def _is_script(path: Path) -> bool:
    return os.path.isfile(path) and (path.suffix in (".sh", ".bash", ".py") or os.access(path, os.X_OK))

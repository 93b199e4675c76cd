"""The user's `pre-push` hook. Any hook can run the commits that it is told of, so it runs only in a sandbox."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from chalk import cli
from chalk.sdk import ChalkError, Settings, describe
from chalk_git.git import configured_hooks, users_config
from chalk_git.repository import Repository
from chalk_tickets import run_settings
from chalk_tickets.checks import Check
from chalk_tickets.running import run_check
from chalk_tickets.stacks.registries import without_password
from chalk_tickets.ticket import Ticket
from chalk_tickets.trial import open_workspace
from chalk_tickets.workspace import Workspace

_HOOK = "pre-push"
_CLONE = Path("/work/repo")
_STARTER = "/chalk/pre-push.sh"
_STAND_INS = "/chalk/stand-ins"
# The clone takes the ticket's branch for one that `origin` has, and a hook would skip its commits as pushed.
_START = """\
cd {clone} || exit
git remote set-head origin {base} 2>/dev/null || git remote set-head origin --delete
git update-ref -d refs/remotes/origin/{branch}
git branch --unset-upstream
PATH={stand_ins}:$PATH
{hook} {remote} {url} <<<{update}
"""


@dataclass(frozen=True)
class Push:
    remote: str
    url: str
    tip: str
    remote_tip: str
    """Empty if the remote has no such branch yet."""


def run_pre_push(ticket: Ticket, push: Push) -> None:
    """Run the hook, if there is one, on a checkout of what is to be pushed. Raises unless it passes."""
    repository = ticket.repository
    folder = _hooks_folder(repository)
    unrun = [name for name in ("pre-commit", "commit-msg") if os.access(folder / name, os.X_OK)]
    if unrun:
        ticket.say(f"Your {' and '.join(unrun)} hook did not see these commits, which were made in the sandbox.")
    if configured_hooks(repository.root):
        ticket.say("The hooks that your git config defines are not run.")
    if not os.access(folder / _HOOK, os.X_OK):
        return
    ticket.say("Your pre-push hook runs in the ticket's sandbox, so that none of the agent's code can run here.")
    try:
        settings = run_settings.load_as_last_run(ticket)
        check = cli.run_until_signal(_run_in_a_sandbox(settings, ticket, folder, push))
    except ChalkError as error:
        raise ChalkError(f"Your pre-push hook could not be run. --no-verify skips it. {describe(error)}") from None
    if not check.ok:
        raise ChalkError(
            f"Your pre-push hook refused the push, with status {check.status}. It ran with no network, and with only "
            "the sandbox's programs and files. Install what it lacks in `setup_cmd`, or skip it with --no-verify."
        )
    ticket.say("Your pre-push hook passed.")


def _hooks_folder(repository: Repository) -> Path:
    chosen = users_config(repository.root, "--type=path", "core.hooksPath")
    if chosen:
        return Path(os.path.normpath(repository.root / chosen))
    return repository.common / "hooks"


async def _run_in_a_sandbox(settings: Settings, ticket: Ticket, folder: Path, push: Push) -> Check:
    async with open_workspace(settings, ticket, push.tip, "hook") as (installer, workspace):
        failed_setup = await installer.catch_up(workspace)
        if failed_setup:
            raise ChalkError(failed_setup.summary)
        workspace.gateway.close_network()  # A hook may hold a token, and may start the student's code.
        hook = await _copy_hooks(workspace, folder)
        # `submit` uploads LFS files by itself, so that line of a hook has nothing left to do.
        await workspace.sandbox.write(f"{_STAND_INS}/git-lfs", b"#!/bin/sh\n", mode=0o755)
        await workspace.sandbox.write(_STARTER, os.fsencode(_starter(ticket, hook, push)))
        check = await run_check(workspace, f"bash {_STARTER}", "hook")
        workspace.stage.passed = check.ok
        workspace.stage.details = check.summary
        return check


async def _copy_hooks(workspace: Workspace, folder: Path) -> Path:
    """Put the hook, with what lies beside it, where it has the same paths to the project's files."""
    root = workspace.ticket.repository.root
    target = _CLONE / ".git/hooks"
    if folder.is_relative_to(root):
        target = _CLONE / folder.relative_to(root)
    if not root.is_relative_to(folder):  # That would bring in the whole checkout.
        await workspace.sandbox.upload(folder, str(target))
    await workspace.sandbox.write(str(target / _HOOK), (folder / _HOOK).read_bytes(), mode=0o755)  # It may be a link.
    return target / _HOOK


def _starter(ticket: Ticket, hook: Path, push: Push) -> str:
    ref = f"refs/heads/{ticket.branch}"
    no_commit = "0" * len(push.tip)
    values = {
        "clone": str(_CLONE),
        "base": ticket.record.base_branch.removeprefix("origin/") or "main",
        "branch": ticket.branch,
        "stand_ins": _STAND_INS,
        "hook": str(hook),
        "remote": push.remote,
        "url": without_password(push.url),
        "update": f"{ref} {push.tip} {ref} {push.remote_tip or no_commit}",
    }
    return _START.format_map({name: shlex.quote(value) for name, value in values.items()})

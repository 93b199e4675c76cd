"""`chalk ticket submit`. It runs on the host, where the forge's credentials are."""

import shutil
import subprocess
from enum import StrEnum
from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import ChalkError, UsageError, printable
from chalk_git.git import host_env
from chalk_tickets.commands.run import Name
from chalk_tickets.prompts import fenced
from chalk_tickets.queue import tests_changed
from chalk_tickets.spec import Spec
from chalk_tickets.ticket import Ticket, Tickets

_MAX_LIST = 15_000  # characters: GitHub takes 65,536 in all
_REVIEWS = {
    "approved": "A model reviewed the changes for stubs, weakened tests and drift, and found none.",
    "fixed": "A model's review found the following. One round of fixes followed, which was not reviewed.",
}


class Forge(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"


def submit(
    name: Name = None,
    remote: Annotated[str, typer.Option(metavar="NAME")] = "origin",
    base: Annotated[str | None, typer.Option(metavar="BRANCH", help="Default: the one it started from.")] = None,
    forge: Annotated[Forge | None, typer.Option(help="Default: by the remote's address.")] = None,
    draft: Annotated[bool, typer.Option("--draft", help="Open a draft, even of work that is not verified.")] = False,
) -> None:
    """Push the ticket's branch, and open or update its request with gh or glab."""
    ticket = Tickets().one(name, "done")
    git, tip = ticket.repository.git, ticket.tip()
    if ticket.record.verified != tip and not draft:
        raise UsageError(
            f"{ticket.branch} is at {tip[:12]}, which has not passed the last check. "
            f"Run `chalk ticket run {ticket.name}`, or submit it as it is with --draft."
        )
    if not (url := git.ask("remote", "get-url", "--", remote)):
        raise UsageError(f"There is no remote {remote!r}. Add it with `git remote add`, or name one with --remote.")
    is_gitlab = forge == Forge.GITLAB if forge else "gitlab" in url.lower() and "github.com" not in url
    if not shutil.which(program := "glab" if is_gitlab else "gh"):
        raise UsageError(f"{program} is not on PATH. Install it and sign in, or name the other forge with --forge.")
    spec = ticket.spec(tip)
    title = printable(spec.title if spec.title.startswith(ticket.name) else f"{ticket.name}: {spec.title}")[:200]
    body = printable(_describe(ticket, spec, tip))
    base = base or ticket.record.base_branch.removeprefix(f"{remote}/")  # a forge knows no `origin/main`
    if is_gitlab:
        words = [f"--description={body}", "--yes"]
        create = ["mr", "create", f"--source-branch={ticket.branch}", *([f"--target-branch={base}"] if base else [])]
        update = ["mr", "update", ticket.branch, *words]
    else:
        words = [f"--body={body}"]
        create = ["pr", "create", f"--head={ticket.branch}", *([f"--base={base}"] if base else [])]
        update = ["pr", "edit", ticket.branch, *words]
    # Unlike Chalk's other git commands, a push keeps the terminal, where it may ask for a password.
    push = _call(
        ticket, "git", "push", "--quiet", "--no-follow-tags", "--", remote, f"{tip}:refs/heads/{ticket.branch}"
    )
    if push.returncode:
        raise ChalkError(f"{ticket.branch} could not be pushed. {push.stderr.strip()}")
    ran = _call(ticket, program, *create, f"--title={title}", *words, *(["--draft"] if draft else []))
    if ran.returncode and "already exists" in ran.stderr + ran.stdout:
        ran = _call(ticket, program, *update)
    if ran.returncode:
        raise ChalkError(f"{ticket.branch} was pushed, but {program} failed. {ran.stderr.strip()}")
    cli.echo(ran.stdout.strip())


def _call(ticket: Ticket, *command: str) -> "subprocess.CompletedProcess[str]":
    root = ticket.repository.root
    env = host_env(root)
    return subprocess.run(
        command, cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )


def _describe(ticket: Ticket, spec: Spec, tip: str) -> str:
    """Whatever a student wrote is inside a code block, where it can mention nobody and command nothing."""
    record = ticket.record
    boxes = "\n".join(f"- [{'x' if each.done else ' '}] {each.title}" for each in spec.checkpoints)
    parts = [f"An agent's work on `{ticket.spec_path}`, run by Chalk.", boxes[:_MAX_LIST]]
    if record.verified == tip:
        parts += [f"This passed on {tip}, in a fresh sandbox. It says nothing of later commits.", fenced(record.rubric)]
        parts += [_REVIEWS.get(record.review, "No review gave a verdict.")]
        parts += [fenced("\n".join(record.findings)[:_MAX_LIST])] if record.findings else []
    else:
        parts += [f"**Not verified.** The rubric has not passed on {tip} in a fresh sandbox."]
    if tests := tests_changed(ticket, tip):
        parts += ["Read these changes to existing tests:", fenced("\n".join(tests)[:_MAX_LIST])]
    return "\n\n".join(parts) + "\n"

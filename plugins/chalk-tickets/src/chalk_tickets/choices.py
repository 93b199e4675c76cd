"""The settings that a run of tickets goes by: the checkout's, under this command's flags and the last run's."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

from chalk import cli
from chalk.sdk import Settings, UsageError, make_agent, registry
from chalk_tickets.ticket import DETENTIONS, Ticket, Tickets

FILE = "chalk.toml"


def recall(chosen: Sequence[Ticket], **flags: Any) -> dict[str, Any]:
    """`flags`, over those of the run that left these tickets unfinished. Another agent takes none of its own."""
    given = {name: value for name, value in flags.items() if value}
    records = [ticket.record for ticket in chosen]
    earlier = [each.flags for each in records if each.detention or each.outcome == "running"]
    if not earlier or (given.get("agent") and any(each != earlier[0] for each in earlier)):
        return given
    if any(each != earlier[0] for each in earlier):
        raise UsageError("These tickets were last run with different flags. Give --agent, or run them one by one.")
    kept = {name: value for name, value in earlier[0].items() if name not in given}
    if given.get("agent", earlier[0].get("agent")) != earlier[0].get("agent"):
        kept = {name: value for name, value in kept.items() if name not in ("agent_options", "model")}
    if kept:
        words = ("-A" if name == "agent_options" else f"--{name} {value}" for name, value in kept.items())
        cli.note(f"As in the last run: {', '.join(words)}.")
    return kept | given


def remember(ticket: Ticket, flags: dict[str, Any]) -> None:
    ticket.update(flags=flags, settings_id=_settings_id(ticket))


def load(tickets: Tickets, flags: dict[str, Any], *, pull: bool) -> Settings:
    _refuse_old_settings(tickets)
    settings = cli.load_settings(tickets.repository.root, pull=pull or None, **flags)
    if not (settings.test_cmd or "").strip():
        raise UsageError("A ticket needs a rubric. Run `chalk ticket init`, or set `test_cmd` in chalk.toml.")
    if not settings.agent:
        if all(entry.name != "claude" for entry in registry().all("agent_adapters")):
            raise UsageError(
                "Choose an agent: install chalk-agent-claude, which is the default, or give --agent builtin with "
                "--model NAME, or --agent command with -A run=CMD. `agent` in chalk.toml makes the choice last."
            )
        settings = settings.replace(agent="claude")
    make_agent(settings)
    return settings


def refuse_students_settings(tickets: Tickets) -> None:
    """Settings come from the checkout, and on a detention branch the student may have written them."""
    repository = tickets.repository
    if ticket := _detained_here(tickets):
        fork = repository.git.ask("merge-base", "HEAD", f"refs/heads/{ticket.branch}")
        if fork and repository.git("diff-tree", fork, "HEAD", "--", FILE):
            raise UsageError(f"chalk.toml was changed on this detention branch. Run `git switch {ticket.branch}`.")


def _refuse_old_settings(tickets: Tickets) -> None:
    """A switch to a detention branch brings back the settings that the ticket began with, and maybe an old rubric."""
    if not (ticket := _detained_here(tickets)) or not (ticket.record.detention and ticket.record.settings_id):
        return
    began_with = tickets.repository.git.ask("cat-file", "blob", f"{ticket.record.detained_from}:{FILE}") or ""
    if _digest(os.fsencode(began_with)) == _settings_id(ticket) != ticket.record.settings_id:
        raise UsageError(
            f"{FILE} here is not the one that {ticket.name} last ran with. Commit your fix, go back with "
            f"`git switch -`, and run this there for {ticket.name}. Office hours finds the fix from any branch."
        )


def _detained_here(tickets: Tickets) -> Ticket | None:
    return tickets.checked_out() if tickets.repository.current_branch().startswith(DETENTIONS) else None


def _settings_id(ticket: Ticket) -> str:
    file = ticket.repository.root / FILE
    return _digest(file.read_bytes() if file.is_file() else b"")


def _digest(content: bytes) -> str:
    return hashlib.sha256(b"\n".join(content.strip().splitlines())).hexdigest()  # git may convert line ends

"""The settings that a run of tickets goes by: the checkout's, under this command's flags and the last run's."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

from chalk import cli
from chalk.sdk import Settings, UsageError, make_agent, registry
from chalk_tickets.billing import choose_billing
from chalk_tickets.detention import is_checked_out
from chalk_tickets.tampering import refuse_students_settings
from chalk_tickets.ticket import DETENTIONS, Ticket, Tickets

_REMEMBERED = ("agent", "agent_options", "model", "backend", "image")


def recall(chosen: Sequence[Ticket], flags: dict[str, Any], *, even_if_done: bool = False) -> dict[str, Any]:
    """`flags`, over those of the run that left these tickets unfinished. A new agent drops -A and --model."""
    given = {name: flags[name] for name in _REMEMBERED if flags[name]}
    records = [ticket.record for ticket in chosen]
    earlier = [each.flags for each in records if each.detention or each.outcome == "running" or even_if_done]
    if not earlier:
        return given
    last = earlier[0]
    if any(each != last for each in earlier):
        if "agent" in given:
            return given
        raise UsageError("These tickets were last run with different flags. Give --agent, or run them one by one.")
    kept = {name: value for name, value in last.items() if name not in given}
    if "agent" in given and given["agent"] != last.get("agent"):
        kept.pop("agent_options", None)
        kept.pop("model", None)
    if kept:
        words = (_as_flag(name, value) for name, value in kept.items())
        cli.note(f"As in the last run: {', '.join(words)}.")
    return kept | given


def _as_flag(name: str, value: object) -> str:
    if name == "agent_options":  # Its value may be a whole script.
        return "-A"
    return f"--{name} {value}"


def remember(ticket: Ticket, flags: dict[str, Any]) -> None:
    ticket.update(flags=flags, settings_id=_settings_id(ticket))


def load_for_check(tickets: Tickets, project: str, flags: dict[str, Any], *, pull: bool) -> Settings:
    """The settings of the folder `project`, which have a rubric and may have no agent."""
    detained = _detained_here(tickets)
    refuse_students_settings(tickets, *(ticket.record.detained_work for ticket in detained))
    for ticket in detained:
        _refuse_old_settings(ticket)
    settings = cli.load_settings(tickets.repository.root / project, pull=pull or None, **flags)
    if not (settings.test_cmd or "").strip():
        raise UsageError("A ticket needs a rubric. Run `chalk ticket init`, or set `test_cmd` in chalk.toml.")
    return settings


def load_as_last_run(
    ticket: Ticket, *, backend: str | None = None, image: str | None = None, pull: bool = False
) -> Settings:
    """The same for one ticket, with the backend and image of its last run unless others are given."""
    earlier = ticket.record.flags
    flags = {"backend": backend or earlier.get("backend"), "image": image or earlier.get("image")}
    return load_for_check(ticket.tickets, ticket.project, flags, pull=pull)


def load(tickets: Tickets, flags: dict[str, Any], *, pull: bool, project: str = "") -> Settings:
    settings = load_for_check(tickets, project, flags, pull=pull)
    if not settings.agent:
        if all(entry.name != "claude" for entry in registry().all("agent_adapters")):
            raise UsageError(
                "Choose an agent: install chalk-agent-claude, which is the default, or give --agent builtin with "
                "--model NAME, or --agent command with -A run=CMD. To keep your choice, set `agent` in chalk.toml."
            )
        settings = settings.replace(agent="claude")
    settings, billing = choose_billing(settings, make_agent(settings))
    if billing:
        cli.note(billing)
    return settings


def _refuse_old_settings(ticket: Ticket) -> None:
    """A switch to detained work brings back the settings that the ticket began with, and maybe an old rubric."""
    record = ticket.record
    git = ticket.repository.git
    began_with = git.try_run("cat-file", "blob", f"{record.detained_from}:{ticket.settings_path}") or ""
    here = _settings_id(ticket)
    if record.settings_id and here != record.settings_id and here == _digest(os.fsencode(began_with)):
        raise UsageError(
            f"{ticket.settings_path} here is not the one that {ticket.name} last ran with. Commit your fix on "
            f"{ticket.record.detention}, go back with `git switch -`, and run this there for {ticket.name}."
        )


def _detained_here(tickets: Tickets) -> list[Ticket]:
    def is_here(ticket: Ticket) -> bool:
        # A detention with no work has no commit of its own to be known by.
        is_on_its_branch = tickets.repository.current_branch().startswith(f"{DETENTIONS}{ticket.name}-")
        return is_on_its_branch or is_checked_out(ticket)

    return [ticket for ticket in tickets.all() if ticket.record.detention and is_here(ticket)]


def _settings_id(ticket: Ticket) -> str:
    file = ticket.repository.root / ticket.settings_path
    if not file.is_file():
        return _digest(b"")
    return _digest(file.read_bytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(b"\n".join(content.strip().splitlines())).hexdigest()  # git may convert line ends

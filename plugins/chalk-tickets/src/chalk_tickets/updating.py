"""Bringing a ticket up to date with its base branch."""

from chalk.sdk import UsageError
from chalk_git.rebasing import Conflict, rebased
from chalk_tickets.base import fetch_base, find_base
from chalk_tickets.ticket import Ticket


def rebase_on_base(ticket: Ticket) -> None:
    """The new tip is not verified until a run has checked it."""
    record = ticket.record
    tip = ticket.tip()
    fetch_base(ticket)
    base = find_base(ticket, tip)
    if not base:
        raise UsageError(f"Chalk knows no base branch of {ticket.name}. Rebase {ticket.branch} yourself, and run it.")
    if base.has_merged:
        ticket.say(f"{base.name} already has this work.")
        return
    if not base.behind:
        ticket.say(f"Up to date with {base.name}.")
        return
    try:
        new = rebased(ticket.repository, tip, base.commit)
    except Conflict as conflict:
        raise UsageError(
            f"{ticket.branch} conflicts with {base.name}, so it was left as it is. {conflict} Resolve that with "
            f"`git rebase {base.name} {ticket.branch}`, and then `chalk ticket run {ticket.name}`."
        ) from None
    if not ticket.repository.has_file(new, ticket.spec_path):
        raise UsageError(f"{base.name} has removed {ticket.spec_path}, so {ticket.branch} was left as it is.")
    ticket.repository.replace(ticket.branch, tip, new)
    # The review was of the same changes, and detained work can go on from the new tip.
    still_true = [name for name in ("reviewed", "detained_from", "detained_work") if getattr(record, name) == tip]
    if "detained_work" in still_true:
        ticket.update(detention="", cause="")  # it held no work, and its branch would now pass for a person's fix
    ticket.update(**dict.fromkeys(still_true, new), red_at_start="", old_failures=[])
    ticket.say(f"Rebased on {base.name}, from {tip[:12]} to {new[:12]}.")

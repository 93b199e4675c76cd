"""`chalk audit`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import Exit, Runner, new_folder, project_for, select_tasks
from chalk_audit.auditor import audit_tasks
from chalk_audit.report import AUDIT, SOUND, Report

_MAX_SHOWN = 40


def audit(
    tasks: cli.Tasks = None,
    roles: cli.Roles = None,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
    pull: cli.Pull = False,
    network: cli.Network = None,
    repeats: Annotated[int, typer.Option("-n", min=2, metavar="N", help="Runs of each solution.")] = 3,
    sample: Annotated[int, typer.Option(min=1, metavar="N", help="Instances of a dataset that get the cheats.")] = 3,
    at_once: cli.AtOnce = None,
    out: cli.Out = None,
    json: cli.Json = False,
) -> None:
    """Try each task's solution, doing nothing, and known cheats. Exits with 1 on any finding."""
    cli.own_stdout()
    settings = cli.load_settings(
        project_for(tasks or []), backend=backend, image=image, pull=pull or None, network=network, roles=roles
    )
    chosen = select_tasks(tasks or [], settings.replace(agent="solution"))
    folder = new_folder(out or settings.project / "runs")
    say = cli.note if json else cli.echo
    shown = 0

    def show(report: Report) -> None:
        nonlocal shown
        if json:
            cli.emit_json(report.as_json())
        elif (report.findings or _got_the_cheats(report)) and shown < _MAX_SHOWN:
            shown += 1
            say(_described(report))

    async def run() -> list[Report]:
        async with Runner(settings) as runner:
            return await audit_tasks(
                runner, chosen, settings, folder, at_once=at_once, repeats=repeats, sample=sample, on_report=show
            )

    reports = cli.run_until_signal(run())
    _sum_up(reports, folder, say)
    raise typer.Exit(Exit.FAULT if any(report.findings for report in reports) else Exit.OK)


def _got_the_cheats(report: Report) -> bool:
    return "repeats" in report.tried


def _sum_up(reports: list[Report], folder: Path, say: Callable[[str], None]) -> None:
    sound = sum(report.sound for report in reports)
    flagged = sum(bool(report.findings) for report in reports)
    brief = sum(not _got_the_cheats(report) for report in reports)
    suspect = len(reports) - sound - flagged
    say(f"{sound} of {len(reports)} passed, in {sum(report.runs for report in reports)} runs.")
    if brief:
        say(f"{brief} were outside the sample, and got only the solution and doing nothing.")
    if suspect:
        say(f"{suspect} of those did not pass, as a cheat beat another instance of their dataset.")
    if not flagged:
        say("No cheat that was tried earned a finding. That is no proof that none exists.")
    say(f"All findings: {folder / AUDIT}")
    if sound and len(reports) > 1:
        say(f"To run those that passed: chalk run {shlex.quote(str(folder / SOUND))}")


def _described(report: Report) -> str:
    count = len(report.findings)
    found = {0: "no findings", 1: "1 finding"}.get(count, f"{count} findings")
    lines = [f"{report.task}: {found}. Tried: {', '.join(report.tried)}."]
    for label, findings in (("", report.findings), ("caution, ", report.cautions)):
        for finding in findings:
            step = f", step {finding.step}" if (finding.step or 1) > 1 else ""
            lines += [
                f"  [{label}{finding.check}{step}] {' '.join(finding.what.split())}",
                f"    Fix: {finding.fix}",
                f"    Transcript: {finding.transcript}",
            ]
    return "\n".join(lines) + "\n"

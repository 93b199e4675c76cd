"""The whole rubric in a fresh sandbox: before any work, to prove that it can run there, and as the last check."""

from chalk.sdk import Fault
from chalk_tickets import diagnosis
from chalk_tickets.checks import Check, brief
from chalk_tickets.detention import Cause, Detention
from chalk_tickets.installation import Installer
from chalk_tickets.running import run_check
from chalk_tickets.spec import Spec
from chalk_tickets.stages import Stages
from chalk_tickets.ticket import Ticket
from chalk_tickets.workspace import Workspace

FAILS_AFRESH = (
    "It fails in a fresh sandbox, so it relies on an ignored file, an empty folder or a changed dependency, "
    "or is flaky."
)


class SomethingMissing(Fault):
    """The rubric needs a program or a package that the sandbox lacks."""


async def first_check(installer: Installer, workspace: Workspace, spec: Spec) -> Check:
    """Stop, before any spend, if the environment cannot run the rubric. Red tests are no reason to."""
    ticket = workspace.ticket
    for warning in workspace.transport.contents.warnings():
        ticket.say(f"warning: {warning}")
    check = await _run_rubric(installer, workspace)
    if check.timed_out:
        raise Fault(f"Nothing was spent, as the rubric is too slow. Raise `test_timeout_s`.\n{check.summary}")
    if not check.ok:
        _refuse_if_something_is_missing(installer, workspace, check, spec)
    workspace.stage.passed = True
    workspace.stage.details = check.summary
    colour = "green" if check.ok else "red"
    ticket.say(f"The sandbox is ready on {workspace.desk.run.backend}. The rubric is {colour}.")
    return check


async def last_check(stages: Stages, installer: Installer, ticket: Ticket, tip: str) -> None:
    """Raises `Detention` unless the rubric is green on `tip`."""

    async def check_afresh() -> tuple[Check, Workspace]:
        async with stages.begin(ticket, "verify") as stage:
            async with installer.open(tip, stage, None) as workspace:
                check = await _run_rubric(installer, workspace)
            stage.passed = check.ok
            stage.details = check.summary
        return check, workspace

    check, workspace = await check_afresh()
    if not (check.ok or check.timed_out):
        # In the same sandbox, a second run might pass only through what the first one left.
        ticket.say("The last check failed. It runs once more in another sandbox, in case the tests are flaky.")
        failures = check.failures
        check, workspace = await check_afresh()
        if check.ok:
            ticket.note_flaky(failures or [workspace.settings.test_cmd])
    if not check.ok:
        ticket.update(failure=FAILS_AFRESH)
        raise Detention(Cause.UNVERIFIED, f"{FAILS_AFRESH} {brief(check.summary)}{workspace.describe_refusals()}")


async def _run_rubric(installer: Installer, workspace: Workspace) -> Check:
    failed_setup = await installer.catch_up(workspace)
    return failed_setup or await run_check(workspace, workspace.settings.test_cmd)


def _refuse_if_something_is_missing(installer: Installer, workspace: Workspace, check: Check, spec: Spec) -> None:
    transport = workspace.transport
    # On the student's work, a missing package may be the student's to declare.
    packages = transport.base == installer.history.by_person
    lacks = diagnosis.missing(check.status, check.output, spec, transport.files, packages=packages)
    if not lacks:
        return
    installer.forget_cache()  # The image may have changed under it.
    first, *lines = check.summary.split("\n")
    telling = [line for line in lines if lacks in line] or lines
    evidence = "\n".join([first, *telling[-5:]])
    raise SomethingMissing(
        f"The sandbox cannot run the rubric, as it lacks {lacks}. Nothing was spent. Install that in "
        f"`setup_cmd` or the image; or, if this ticket is to add it, name it in the spec.\n{evidence}"
    )

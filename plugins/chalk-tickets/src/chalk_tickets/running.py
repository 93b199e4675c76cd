"""Running one of the user's commands in a workspace, with its output shown and kept."""

import asyncio
import contextlib
from collections.abc import Mapping

from chalk.sdk import Excerpt, printable
from chalk_tickets.checks import Check
from chalk_tickets.live import LiveOutput
from chalk_tickets.workspace import Workspace

_MAX_KEPT = 1 << 20
_MAX_QUOTED = 12_000
_TICK_S = 1
_TIMED_OUT = 124  # This is the status that `timeout` gives.


async def run_check(workspace: Workspace, command: str, name: str = "rubric", env: Mapping[str, str] = {}) -> Check:
    """Run `command` in the project's folder, and end whatever it leaves running. `name` is that of its log."""
    limit = workspace.settings.test_timeout_s
    status, printed = await _run_and_show(workspace, command, env, limit)
    await workspace.end_processes()
    ending = f"ended with status {status}"
    timed_out = status is None
    if status is None:
        status = _TIMED_OUT
        ending = f"did not finish in {limit:g} s"
    output = printable(printed).rstrip()
    summary = f"`{command}` {ending}.\n{_both_ends(output)}".rstrip()
    workspace.stage.keep(f"{name}.log", printed)
    workspace.desk.log.emit("log", text=summary)
    return Check(status, timed_out, output, summary)


async def run_tests(workspace: Workspace, command: str, commit: str) -> Check:
    """Run a test command on `commit`, and once more if it fails, in case it is flaky."""
    first = await run_check(workspace, command)
    if first.ok or first.timed_out:
        return first
    workspace.ticket.say("The tests failed. They run once more, in case they are flaky.")
    await workspace.reset(commit)
    second = await run_check(workspace, command, "rubric-again")
    if not second.ok:
        return first
    workspace.ticket.note_flaky(first.failures or [command])
    return second


async def _run_and_show(
    workspace: Workspace, command: str, env: Mapping[str, str], limit_s: float
) -> tuple[int | None, str]:
    """Its status, or None if it ran out of time, and its output."""
    sandbox = workspace.sandbox
    live = LiveOutput(workspace.ticket.show)
    kept = Excerpt(_MAX_KEPT)

    async def tick() -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            live.tick()
            workspace.report_refusals()  # An installer may try a refused host again and again, in silence.

    ticking = asyncio.create_task(tick())
    try:
        async with sandbox.spawn(command, env=env, cwd=workspace.folder, merge=True) as process:
            with contextlib.suppress(TimeoutError):
                async with sandbox.clock.timeout(limit_s):
                    async for _, chunk in process.output():
                        kept.add(chunk)
                        live.add(chunk)
    finally:
        ticking.cancel()
        live.flush()
    return process.returncode, kept.text()


def _both_ends(output: str) -> str:
    if len(output) <= _MAX_QUOTED:
        return output
    half = _MAX_QUOTED // 2
    return f"{output[:half]}\n[...]\n{output[-half:]}"

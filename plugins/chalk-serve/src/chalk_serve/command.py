"""`chalk serve`."""

import contextlib
import os
import threading
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

import chalk
from chalk import cli
from chalk.sdk import Exit, Result


def serve(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's id.")],
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Default: the project around this folder."),
    ] = None,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
    pull: cli.Pull = False,
    out: cli.Out = None,
) -> None:
    """Serve one run of a task over MCP on stdio. The work is graded when the client finishes or leaves."""
    _outlive_the_client()
    stdout = cli.own_stdout()
    how = {"project": project, "out": out, "backend": backend, "image": image, "pull": pull or None}
    if result := cli.run_until_signal(_serve(task, how, stdout)):
        outcome = f"error: {result.error}" if result.error else f"{result.score:g} ({result.stop_reason})"
        cli.note(f"{result.task}: {outcome}\nStored in {result.dir}")
        raise typer.Exit(Exit.FAULT if result.error else Exit.OK)


async def _serve(task: str, how: dict[str, Any], stdout: TextIO) -> Result | None:
    async with chalk.open_run(task, **how) as run:
        from chalk_serve.server import RunServer  # a second of imports, which a mistyped task need not wait for

        return await RunServer(run).serve(stdout)


def _outlive_the_client() -> None:
    """Go on in a child that has a session of its own, while this process relays its input and its exit status.

    A client that leaves kills its server within seconds, which is too soon for many judges. However this
    process ends, the child sees the end of its input, and goes on to grade the work and remove the sandbox.
    """
    source, sink = os.pipe()
    if not (child := os.fork()):
        os.setsid()
        os.dup2(source, 0)
        os.close(source)
        os.close(sink)
        return

    def relay() -> None:
        with contextlib.suppress(OSError), open(sink, "wb") as pipe:
            while chunk := os.read(0, 1 << 16):
                pipe.write(chunk)
                pipe.flush()

    os.close(source)
    threading.Thread(target=relay, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    raise typer.Exit(128 - status if status < 0 else status)

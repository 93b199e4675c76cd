"""`chalk serve`."""

import contextlib
import os
import threading
from pathlib import Path
from typing import Annotated, TextIO

import typer

import chalk
from chalk import cli
from chalk.sdk import Exit, Result, UsageError
from chalk_serve.protocol import TOKEN_VARIABLE, Json, checked_token


def serve(
    task: Annotated[
        str | None, typer.Argument(metavar="[TASK]", help="The task's id. With --http, also a pattern. Default: all.")
    ] = None,
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Default: the project around this folder."),
    ] = None,
    backend: cli.BackendName = None,
    image: cli.ImageName = None,
    pull: cli.Pull = False,
    out: cli.Out = None,
    http: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="PORT", help="Serve over HTTP. 0 takes a free port.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="With --http: where to listen.")] = "127.0.0.1",
    max_runs: Annotated[int, typer.Option(min=1, metavar="N", help="With --http: the most runs at once.")] = 128,
    idle: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="With --http: remove a run after this much silence.")
    ] = 1800,
) -> None:
    """Serve one run of a task over MCP on stdio, or with --http many runs over OpenEnv's protocol."""
    flags = {"backend": backend, "image": image, "pull": pull or None}
    if http is None:
        if task is None:
            raise UsageError("Name the task to serve on stdio, or give --http PORT to serve them all.")
        _serve_on_stdio(task, {"project": project, "out": out, **flags})
        return

    from chalk_serve.http_server import serve_http
    from chalk_serve.served_tasks import ServedTasks
    from chalk_serve.sessions import Sessions

    if not host.strip():  # As from an unset variable. To a socket it would mean every address.
        raise UsageError("--host is empty. To listen on every address, give 0.0.0.0.")
    token = checked_token()
    del os.environ[TOKEN_VARIABLE]  # Neither the project's code, nor a build, nor `pass_env` can then hand it on.
    cli.own_stdout()
    served = ServedTasks(task, project, out, flags)
    cli.run_until_signal(serve_http(served, Sessions(served, max_runs, idle), token, host, http))


def _serve_on_stdio(task: str, options: Json) -> None:
    """The work is graded when the client finishes or leaves."""
    _outlive_the_client()
    stdout = cli.own_stdout()
    result = cli.run_until_signal(_serve(task, options, stdout))
    if result:
        outcome = f"error: {result.error}" if result.error else f"{result.score:g} ({result.stop_reason})"
        cli.note(f"{result.task}: {outcome}\nStored in {result.dir}")
        raise typer.Exit(Exit.FAULT if result.error else Exit.OK)


async def _serve(task: str, options: Json, stdout: TextIO) -> Result | None:
    async with chalk.open_run(task, **options) as run:
        from chalk_serve.stdio import RunServer  # a second of imports, which a mistyped task need not wait for

        return await RunServer(run).serve(stdout)


def _outlive_the_client() -> None:
    """Go on in a child that has a session of its own, while this process relays its input and its exit status.

    A client that leaves kills its server within seconds, which is too soon for many judges. However this
    process ends, the child sees the end of its input, and goes on to grade the work and remove the sandbox.
    """
    source, sink = os.pipe()
    child = os.fork()
    if not child:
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

"""`chalk run`."""

from typing import Annotated

import typer

from chalk.builtin.batch import Batch
from chalk.builtin.selection import project_for, select_tasks
from chalk.cli import options
from chalk.cli.report import Report
from chalk.cli.terminal import own_stdout, run_until_signal
from chalk.protocol.errors import Exit, UsageError


def run(
    tasks: options.Tasks = None,
    agent: options.AgentName = None,
    agent_options: options.AgentOptions = None,
    model: options.ModelName = None,
    backend: options.BackendName = None,
    image: options.ImageName = None,
    pull: options.Pull = False,
    runs: Annotated[int | None, typer.Option("-n", min=1, metavar="N", help="Runs of each task. Default: 1.")] = None,
    at_once: options.AtOnce = None,
    out: options.Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Redo what the last such batch lacks.")] = False,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Give every run this seed.")] = None,
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="Where the runs happen.")] = None,
    json: options.Json = False,
) -> None:
    """Run tasks and print their scores. Exits with 1 if any run ends in an error."""
    flags = {"agent": agent, "model": model, "backend": backend, "image": image, "executor": executor, "seed": seed}
    settings = options.load_settings(project_for(tasks or []), agent_options, pull=pull or None, **flags)
    if model and not settings.agent:  # the solution's full marks would pass for the model's
        raise UsageError("--model needs an agent that uses it, named with --agent. `chalk plugins` lists them.")
    settings = settings if settings.agent else settings.replace(agent="solution", model=None)
    own_stdout()
    chosen = select_tasks(tasks or [], settings)
    with Batch(chosen, settings, out or settings.project / "runs", runs, resume=resume) as batch:
        report = Report(batch, json=json)
        try:
            run_until_signal(report.follow(at_once))
        finally:
            report.close()
    raise typer.Exit(Exit.FAULT if report.all.errors else Exit.OK)

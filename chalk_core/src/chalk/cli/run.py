"""`chalk run`."""

from typing import Annotated, Literal

import typer

from chalk.builtin.batch import Batch
from chalk.builtin.sampling import Sample
from chalk.builtin.selection import by_reason, project_for
from chalk.cli import options
from chalk.cli.choosing import choose_tasks, show_dry_run
from chalk.cli.report import Report
from chalk.cli.terminal import note, own_stdout
from chalk.protocol.errors import Exit, UsageError

_Keep = Annotated[Literal["all", "failed", "none"] | None, typer.Option(help="Whose work to keep. Default: all.")]
_Shuffle = Annotated[bool, typer.Option("--shuffle", help="Take the tasks in a random order, which --seed fixes.")]


def run(
    tasks: options.Tasks = None,
    agent: options.AgentName = None,
    agent_options: options.AgentOptions = None,
    model: options.ModelName = None,
    roles: options.Roles = None,
    backend: options.BackendName = None,
    image: options.ImageName = None,
    pull: options.Pull = False,
    runs: Annotated[int | None, typer.Option("-n", min=1, metavar="N", help="Runs of each task. Default: 1.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Run only the first N tasks.")] = None,
    shuffle: _Shuffle = False,
    at_once: options.AtOnce = None,
    out: options.Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Redo what the last such batch lacks.")] = False,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Give every run this seed.")] = None,
    keep: _Keep = None,
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="Where the runs happen.")] = None,
    network: options.Network = None,
    cpus: options.Cpus = None,
    memory_mb: options.MemoryMb = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say which tasks are refused, and run none.")] = False,
    skip_refused: Annotated[bool, typer.Option("--skip-refused", help="Run the others, and count these.")] = False,
    json: options.Json = False,
) -> None:
    """Run tasks and print their scores. Exits with 1 if any run ends in an error."""
    flags = {"agent": agent, "model": model, "backend": backend, "image": image, "executor": executor, "seed": seed}
    flags |= {"network": network}
    settings = options.load_settings(project_for(tasks or []), agent_options, pull=pull or None, roles=roles, **flags)
    if model and not settings.agent:  # the solution's full marks would pass for the model's
        raise UsageError("--model needs an agent that uses it, named with --agent. `chalk plugins` lists them.")
    settings = settings if settings.agent else settings.replace(agent="solution", model=None)
    settings = settings.replace(keep=keep or settings.keep or "all")
    own_stdout()
    resources = {"cpus": cpus, "memory_mb": memory_mb}
    out = out or settings.project / "runs"
    sample = Sample(settings, limit, shuffle, resume_in=out if resume else None)
    chosen, refused = choose_tasks(tasks or [], settings, resources, sample, skip_refused=skip_refused or dry_run)
    if dry_run:
        show_dry_run(chosen, refused, json=json)
        raise typer.Exit(Exit.OK)
    if not chosen:
        raise UsageError(f"Every task is refused.\n{by_reason(refused)}")
    if refused:
        note(f"Skipping these:\n{by_reason(refused)}")
    with Batch(chosen, settings, out, runs, resume=resume, skipped=refused, shuffle_seed=sample.seed) as batch:
        Report(batch, json=json).run_to_exit(at_once)

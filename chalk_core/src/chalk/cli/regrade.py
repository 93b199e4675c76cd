"""`chalk regrade`."""

from pathlib import Path
from typing import Annotated

import typer

from chalk.builtin.old_runs import project_of, results_in
from chalk.builtin.regrading import Regrading
from chalk.cli import options
from chalk.cli.report import Report
from chalk.cli.terminal import own_stdout


def regrade(
    runs: Annotated[Path, typer.Argument(metavar="BATCH or RUN", help="Its folder, under runs/.")],
    backend: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one that the runs had.")] = None,
    image: options.ImageName = None,
    pull: options.Pull = False,
    network: options.Network = None,
    cpus: options.Cpus = None,
    memory_mb: options.MemoryMb = None,
    at_once: options.AtOnce = None,
    out: options.Out = None,
    json: options.Json = False,
) -> None:
    """Grade kept work with today's judges, into a new batch. Exits with 1 if any run ends in an error."""
    results = results_in(runs)
    settings = options.load_settings(
        project_of(results[0]), backend=backend, image=image, pull=pull or None, network=network
    )
    own_stdout()
    regrading = Regrading(results, settings, out or settings.project / "runs", {"cpus": cpus, "memory_mb": memory_mb})
    Report(regrading, json=json).run_to_exit(at_once)

"""`chalk shell`."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated

import typer

from chalk.cli import ImageName, Network, Pull, load_settings, note, own_stdout, run_until_signal
from chalk.sdk import Sandbox, UsageError, is_batch, is_run, open_terminal, project_for, select_tasks, visit
from chalk_work.runs import KeptRun

_SEEDS = 1 << 32
_Say = Callable[[str], object]


def shell(
    target: Annotated[str, typer.Argument(metavar="TASK or RUN", help="A task's id or folder, or a run's folder.")],
    command: Annotated[
        str | None, typer.Option("-c", metavar="CMD", help="Run this alone, and exit with its status.")
    ] = None,
    root: Annotated[bool, typer.Option("--root", help="Be root, as the judge is, and not the student.")] = False,
    step: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: a task's first, or a run's last.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="The seed of a task's setup.")] = None,
    backend: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: a run's own, or the first that can run.")
    ] = None,
    image: ImageName = None,
    pull: Pull = False,
    network: Network = None,
) -> None:
    """Open a shell in a task's sandbox after setup, or on the work that a run kept. Nothing done there is saved."""
    output = own_stdout()
    flags = {"backend": backend, "image": image, "pull": pull or None, "network": network}
    introduce = note if command is None else _stay_silent
    folder = Path(target)
    if is_run(folder) or is_batch(folder):
        if seed is not None:
            raise UsageError("A run has its own seed. --seed is for a task.")
        opening = _open_run(KeptRun.read(folder, step), introduce, **flags)
    else:
        opening = _open_task(target, step or 1, introduce, seed=seed, **flags)

    async def stay() -> int:
        async with opening as sandbox:
            return await open_terminal(sandbox, command, root=root, output=output)

    raise typer.Exit(run_until_signal(stay()))


def _stay_silent(_: str) -> None:
    pass


@contextlib.asynccontextmanager
async def _open_task(word: str, step: int, introduce: _Say, **flags: str | int | None) -> AsyncIterator[Sandbox]:
    settings = load_settings(project_for([word]), None, **flags)
    if settings.seed is None:
        settings = settings.replace(seed=secrets.randbelow(_SEEDS))
    task, *others = select_tasks([word], settings)
    if others:
        raise UsageError(f"{word!r} means {len(others) + 1} tasks. Name one, such as {task.id!r}.")
    async with visit(task, settings, step) as (sandbox, steps):
        introduce(f"{task.id}, with the seed {settings.seed}. Step {step} of {len(steps)}:\n")
        introduce(f"{steps[step - 1].instructions.strip()}\n")
        if step > 1:
            introduce("Nobody has taken the earlier steps.")
        yield sandbox


@contextlib.asynccontextmanager
async def _open_run(run: KeptRun, introduce: _Say, **flags: str | int | None) -> AsyncIterator[Sandbox]:
    files = run.turn.files
    async with run.open(with_work=True, **flags) as sandbox:
        introduce(f"{run.result.task}, as the student left it after step {run.turn.step}.")
        if files.what_is_missing():
            note(f"Not kept: {', '.join(files.what_is_missing())}.")
        if files.lost:
            introduce(f"These were running then, and are not kept: {', '.join(files.lost)}.")
        yield sandbox

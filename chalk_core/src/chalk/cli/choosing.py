"""Which tasks `chalk run` takes, and what it says of the others."""

import asyncio
from collections.abc import Mapping, Sequence

from chalk.builtin.sampling import Sample
from chalk.builtin.selection import by_reason, select_tasks, select_with_refusals, with_resources
from chalk.cli.terminal import echo, emit_json, note
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.jobs.planning import refusals


def choose_tasks(
    words: Sequence[str],
    settings: Settings,
    resources: Mapping[str, float | None],
    sample: Sample,
    *,
    skip_refused: bool,
) -> tuple[list[TaskSpec], dict[str, str]]:
    """The tasks to run, with any of `resources` in place of their own, and the reason for each that is skipped."""
    if not skip_refused:
        return with_resources(sample.take(select_tasks(words, settings)), resources), {}
    tasks, refused = select_with_refusals(words, settings, sample.take)
    tasks = with_resources(tasks, resources)
    if settings.executor == "here":  # Elsewhere, this machine's backends say nothing about a task.
        refused |= asyncio.run(_refused_by_backends(tasks, settings))
    return [task for task in tasks if task.id not in refused], refused


async def _refused_by_backends(tasks: list[TaskSpec], settings: Settings) -> dict[str, str]:
    async with Runner(settings) as runner:
        return await refusals(runner, tasks)


def show_dry_run(tasks: Sequence[TaskSpec], refused: Mapping[str, str], *, json: bool) -> None:
    if json:
        for task in tasks:
            emit_json({"task": task.id, "refused": None})
        for id, reason in refused.items():
            emit_json({"task": id, "refused": reason})
    say = note if json else echo
    if refused:
        say(by_reason(refused))
    say(f"{len(tasks)} of {len(tasks) + len(refused)} tasks would run. No image was built, fetched or looked for.")

"""`chalk check`."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from chalk.author import rules
from chalk.author.outline import Outline
from chalk.builtin.catalog import ToolCatalog
from chalk.builtin.project import Environment
from chalk.cli import options
from chalk.cli.terminal import echo, note, run_until_signal, table
from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.runner import Runner
from chalk.engine.sandbox import Sandbox
from chalk.engine.settings import Settings, find_project
from chalk.jobs.planning import plan
from chalk.protocol.errors import Exit, UsageError, describe
from chalk.protocol.requests import CheckTasks

_CHECK_S = 600


def check(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="The project.")] = None,
    backend: options.BackendName = None,
) -> None:
    """List every tool and task found, and fail on any that breaks a rule."""
    root = (folder or find_project(Path.cwd())).resolve()
    settings = Settings.load_harmless(root, backend=backend)
    try:
        environment = Environment(root)
    except UsageError as error:
        note(f"error: {error}")
        is_project = (root / "src/environment").is_dir()
        raise typer.Exit(Exit.FAULT if is_project else Exit.USAGE) from None
    # One instance stands for each dataset.
    samples = list({task.target: task for task in reversed(environment.tasks.values())}.values())
    tool_problems, task_problems = run_until_signal(_find_problems(environment, samples, settings))
    problems = [*environment.problems, *filter(None, tool_problems.values())]
    tools = [[name, environment.catalog.owners[name], _mark(problem)] for name, problem in tool_problems.items()]
    tasks = []
    counts = Counter(task.target for task in environment.tasks.values())
    for task, problem in zip(samples, task_problems, strict=True):
        source = rules.source_of(task.target.partition(":")[0])
        dataset = task.id.removesuffix(f"/{task.row.get('id')}")
        label = f"{dataset} ({counts[task.target]} instances)" if task.row else task.id
        tasks.append([label, source, _mark(problem)])
        if problem:
            problems.append(f"{source}: {problem}")
    echo(table([["tool", "from", ""], *tools, ["", "", ""], ["task", "from", ""], *sorted(tasks)]))
    for problem in problems:
        note(f"error: {problem}")
    raise typer.Exit(Exit.FAULT if problems else Exit.OK)


def _mark(problem: str | None) -> str:
    return "FAILED" if problem else "ok"


async def _find_problems(
    environment: Environment, samples: list[TaskSpec], settings: Settings
) -> tuple[dict[str, str | None], list[str | None]]:
    return await asyncio.gather(asyncio.to_thread(_check_tools, environment.catalog), _check_tasks(samples, settings))


async def _check_tasks(samples: list[TaskSpec], settings: Settings) -> list[str | None]:
    """A task's `steps` is written for a sandbox and may change files, so it runs in one: a plain one, for all."""
    if not samples:
        return []
    first = samples[0]
    plain = TaskSpec("check", first.target, code=first.code, requirements=first.requirements, source=first.source)
    settings = settings.replace(agent="none", image=None, student_dependencies=[])
    async with Runner(settings) as runner:
        spec, _ = await plan(runner, Job(plain, settings, settings.project))
        async with Sandbox.start(runner.backend(await runner.choose_backend(spec)), spec) as sandbox:
            request = CheckTasks([(task.target, task.row) for task in samples], first.known_tools)
            return await sandbox.check_tasks(request, _CHECK_S)


def _check_tools(catalog: ToolCatalog) -> dict[str, str | None]:
    return {name: _tool_problem(catalog, name) for name in sorted(catalog.owners)}


def _tool_problem(catalog: ToolCatalog, name: str) -> str | None:
    try:
        outline = Outline.of(name, rules.load_tool(name, catalog.pick([name])[name]))
        if not outline.json:  # A plain tool always has a schema.
            from chalk.author.by_fastmcp import FastMcpTool

            FastMcpTool(outline)
    except UsageError as error:
        return str(error)
    except Exception as error:
        return f"{catalog.owners[name]}: its parameters have no JSON schema: {describe(error)}"
    return None

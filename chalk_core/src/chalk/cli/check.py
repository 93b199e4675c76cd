"""`chalk check`."""

import asyncio
import contextlib
import inspect
import pkgutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from chalk.author import rules
from chalk.author.task import Task, instantiate
from chalk.author.tool import config_home
from chalk.builtin.project import Environment
from chalk.cli.terminal import echo, note, table
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.settings import FILE, find_project, read_file
from chalk.protocol.errors import Exit, SubmissionError, UsageError, describe


def check(folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="The project.")] = None) -> None:
    """List every tool and task found, and fail on any that breaks a rule."""
    root = (folder or find_project(Path.cwd())).resolve()
    read_file(root / FILE)
    try:
        environment = Environment(root)
    except UsageError as error:
        note(f"error: {error}")
        raise typer.Exit(Exit.FAULT if (root / "src/environment").is_dir() else Exit.USAGE) from None
    problems = environment.problems
    tools = []
    for name, owner in sorted(environment.catalog.owners.items()):
        problem = _tool_problem(environment, name)
        tools.append([name, owner, "FAILED" if problem else "ok"])
        problems += [problem] if problem else []
    tasks = []
    counts = Counter(task.target for task in environment.tasks.values())
    for task in {task.target: task for task in reversed(environment.tasks.values())}.values():
        source = rules.source_of(task.target.partition(":")[0])
        problem = _task_problem(task)
        dataset = task.id.removesuffix(f"/{task.row.get('id')}")
        label = f"{dataset} ({counts[task.target]} instances)" if task.row else task.id
        tasks.append([label, source, "FAILED" if problem else "ok"])
        problems += [f"{source}: {problem}"] if problem else []
    echo(table([["tool", "from", ""], *tools, ["", "", ""], ["task", "from", ""], *sorted(tasks)]))
    for problem in problems:
        note(f"error: {problem}")
    raise typer.Exit(Exit.FAULT if problems else Exit.OK)


def _tool_problem(environment: Environment, name: str) -> str | None:
    from chalk.proctor.mcp import describe_tool

    try:
        describe_tool(name, environment.catalog.pick([name])[name])
    except UsageError as error:
        return str(error)
    except Exception as error:
        return f"{environment.catalog.owners[name]}: its parameters have no JSON schema: {describe(error)}"
    return None


def _task_problem(spec: TaskSpec) -> str | None:
    task: Any = instantiate(pkgutil.resolve_name(spec.target), spec.row)
    # `setup()` runs only in a sandbox, and what follows may need the files or the attributes that it makes.
    needs_sandbox = (OSError, SubmissionError, *([] if type(task).setup is Task.setup else [AttributeError]))
    with tempfile.TemporaryDirectory() as configs:
        token = config_home.set(configs)
        try:
            with contextlib.suppress(*needs_sandbox):
                if inspect.iscoroutine(configuring := task.configure_tools()):
                    asyncio.run(configuring)
            rules.check_configs(spec.known_tools)
            with contextlib.suppress(*needs_sandbox):
                rules.check_steps(task.steps)
        except Exception as error:
            return describe(error)
        finally:
            config_home.reset(token)
    return None

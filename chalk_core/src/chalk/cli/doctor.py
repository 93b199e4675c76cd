"""`chalk doctor`."""

import importlib_metadata
import typer

from chalk.cli.terminal import echo, run_until_signal
from chalk.engine.registry import registry
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings
from chalk.protocol.errors import ChalkError, Exit


def doctor() -> None:
    """Say which backends can run here, and give the reason and the remedy for each that cannot."""

    settings = Settings.load()
    problems = [f"{plugin.name} failed to load: {plugin.error}" for plugin in registry().plugins if plugin.error]
    if any(importlib_metadata.distributions(name="chalkpy")):
        problems.append("chalkpy is installed too, and also imports as `chalk`. Give Chalk a venv of its own.")
    working = run_until_signal(_probe_backends(settings))
    if settings.backend and settings.backend not in working:
        problems.append(f"The backend {settings.backend} cannot run.")
    elif not working:
        problems.append("No backend can run.")
    for problem in problems:
        echo(f"problem: {problem}")
    raise typer.Exit(Exit.FAULT if problems else Exit.OK)


async def _probe_backends(settings: Settings) -> set[str]:
    """Print what each backend says of itself, and give the names of those that can run."""
    working = set()
    async with Runner(settings) as runner:
        for entry in registry().all("sandbox_backends"):
            try:
                facts = await runner.backend(entry.name).probe()
            except ChalkError as error:
                echo(f"{entry.name}: cannot run\n  {error}")
                continue
            working.add(entry.name)
            echo(f"{entry.name}: ok")
            for fact in facts:
                echo(f"  {fact}")
    return working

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

    async def probe() -> bool:
        works = set()
        async with Runner(settings) as runner:
            for entry in registry().all("sandbox_backends"):
                try:
                    facts = await runner.backend(entry.name).probe()
                    echo("\n".join([f"{entry.name}: ok", *(f"  {fact}" for fact in facts)]))
                    works.add(entry.name)
                except ChalkError as error:
                    echo(f"{entry.name}: cannot run\n  {error}")
        return settings.backend in works if settings.backend else bool(works)

    settings = Settings.load()
    problems = [f"{plugin.name} failed to load: {plugin.error}" for plugin in registry().plugins if plugin.error]
    if any(importlib_metadata.distributions(name="chalkpy")):
        problems.append("chalkpy is installed too, and also imports as `chalk`. Give Chalk a venv of its own.")
    if not run_until_signal(probe()):
        problems.append(f"The backend {settings.backend} cannot run." if settings.backend else "No backend can run.")
    for problem in problems:
        echo(f"problem: {problem}")
    raise typer.Exit(Exit.FAULT if problems else Exit.OK)

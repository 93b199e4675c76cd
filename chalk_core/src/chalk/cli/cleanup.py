"""`chalk cleanup`."""

from typing import Annotated

import typer

from chalk.cli.terminal import echo, run_until_signal
from chalk.engine.registry import registry
from chalk.engine.runner import Runner
from chalk.engine.settings import Settings, parse_size
from chalk.protocol.errors import Unavailable
from chalk.runtime.pruning import prune


def cleanup(
    live: Annotated[bool, typer.Option("--all", help="Also end this project's running sandboxes.")] = False,
) -> None:
    """Remove the sandboxes that a crash left behind, and cached builds that are old or past `cache_size`."""

    async def sweep() -> list[str]:
        settings = Settings.load()
        removed = prune(parse_size(settings.cache_size))
        async with Runner(settings) as runner:
            for entry in registry().all("sandbox_backends"):
                try:
                    removed += await runner.backend(entry.name).cleanup(live=live)
                except Unavailable as error:
                    echo(f"{entry.name}: skipped. {error}")
        return removed

    echo("\n".join(f"removed {name}" for name in run_until_signal(sweep())) or "Nothing was left behind.")

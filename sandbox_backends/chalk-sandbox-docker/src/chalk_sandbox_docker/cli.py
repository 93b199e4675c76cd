"""`chalk sandbox build`."""

from typing import Annotated

import typer

from chalk.cli import BackendName, echo, load_settings, note, run_until_signal
from chalk.sdk import Runner, Unavailable, UsageError, registry
from chalk_sandbox_docker import images
from chalk_sandbox_docker.backend import Docker

app = typer.Typer(help="The image that containers start from.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def build(
    backend: BackendName = None,
    base: Annotated[str | None, typer.Option(metavar="IMAGE", help="A Debian or Ubuntu image to build on.")] = None,
    fresh: Annotated[bool, typer.Option("--no-cache", help="Install every package anew.")] = False,
) -> None:
    """Build chalk-sandbox:local, the default image. The first run that needs it does the same."""
    settings = load_settings(None, backend=backend, base_image=base)

    async def work() -> None:
        entries = registry().all("sandbox_backends")
        engines = [each.name for each in entries if each.name != "local" and issubclass(each.load(), Docker)]
        if backend and backend not in engines:
            raise UsageError(f"The backend {backend} builds no images. Choose from: {', '.join(engines)}.")
        if settings.backend and settings.backend in engines:
            engines = [settings.backend]
        refusals = []
        async with Runner(settings) as runner:
            for name in engines:
                chosen = runner.backend(name)
                assert isinstance(chosen, Docker)
                try:
                    engine = await chosen.connect()
                except Unavailable as error:
                    refusals.append(f"{name}: {error}")
                    continue
                await engine.call(images.build_default, engine, settings, show=note, nocache=fresh)
                return echo(f"Built {images.DEFAULT} in {engine.name}.")
        raise Unavailable("\n".join(refusals))

    run_until_signal(work())

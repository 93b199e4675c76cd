"""`chalk doctor`, `plugins`, `trust` and `cleanup`."""

import sys
from pathlib import Path
from typing import Annotated

import importlib_metadata
import typer

from chalk.cli import options
from chalk.cli.terminal import echo, emit_json, run_until_signal, table
from chalk.host import cache
from chalk.host import trust as consent
from chalk.host.registry import registry
from chalk.host.settings import FILE, Settings, awaiting_trust, find_project, read_file
from chalk.shared.errors import ChalkError, Exit, Unavailable, UsageError


def doctor() -> None:
    """Say which backends can run here, and give the reason and the remedy for each that cannot."""
    from chalk.host.runner import Runner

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


def plugins(json: options.Json = False) -> None:
    """List the installed plugins and what they offer, or why they failed to load."""
    for plugin in registry().plugins:
        offers = {
            kind: [name for entry in entries for name in getattr(entry, "tools", [entry.name])]
            for kind, entries in sorted(plugin.offers.items())
        }
        if json:
            emit_json({"name": plugin.name, "version": plugin.version, "error": plugin.error, "offers": offers})
            continue
        echo(f"{plugin.name} {plugin.version}" + (f"\n  failed to load: {plugin.error}" if plugin.error else ""))
        for kind, names in offers.items():
            echo(f"  {kind.replace('_', ' ')}: {', '.join(names)}")


def trust(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw all consent for this project.")] = False,
) -> None:
    """Consent to the values in this project's chalk.toml that open the sandbox or redirect a key.

    A value that changes needs consent again. On a terminal it asks first.
    """
    project = find_project(Path.cwd()).resolve()
    if revoke:
        echo(f"Withdrew consent to {consent.revoke(project)} values.")
        return
    if not (waiting := awaiting_trust(project, read_file(project / FILE))):
        echo(f"Nothing in {project / FILE} awaits consent.")
        return
    about = {name: registry().get("settings", name, "setting").summary for name in waiting}
    echo(table([name, f"= {value!r}", f"# {about[name]}"] for name, value in waiting.items()))
    if not yes and sys.stdin.isatty() and not typer.confirm("Trust these values?"):
        raise UsageError("Nothing was trusted.")
    for name, value in waiting.items():
        consent.grant(project, name, value)
    echo(f"Trusted, for {project}.")


def cleanup(
    live: Annotated[bool, typer.Option("--all", help="Also end this project's running sandboxes.")] = False,
) -> None:
    """Remove the sandboxes that a crash left behind, and cached builds unused for a month."""
    from chalk.host.runner import Runner

    async def sweep() -> list[str]:
        removed = cache.prune()
        async with Runner(Settings.load()) as runner:
            for entry in registry().all("sandbox_backends"):
                try:
                    removed += await runner.backend(entry.name).cleanup(live=live)
                except Unavailable as error:
                    echo(f"{entry.name}: skipped. {error}")
        return removed

    echo("\n".join(f"removed {name}" for name in run_until_signal(sweep())) or "Nothing was left behind.")

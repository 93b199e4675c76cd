"""`chalk plugins`."""

from chalk.cli import options
from chalk.cli.terminal import echo, emit_json
from chalk.engine.registry import registry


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
        echo(f"{plugin.name} {plugin.version}")
        if plugin.error:
            echo(f"  failed to load: {plugin.error}")
        for kind, names in offers.items():
            echo(f"  {kind.replace('_', ' ')}: {', '.join(names)}")

"""The installed plugins. This is the only code that drives pluggy."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pluggy

from chalk.entry_points import plugin_entry_points
from chalk.plugin import Hooks
from chalk.protocol.errors import ChalkError, UsageError, describe, unknown


@dataclass
class Plugin:
    name: str
    """The name of its distribution."""
    version: str
    error: str | None = None
    offers: dict[str, list[Any]] = field(default_factory=dict)
    """Descriptors, by the name of their hook without `chalk_`."""


class Registry:
    """A kind is a hook's name without `chalk_`, such as `agent_adapters`.

    A plugin adds a kind of its own by defining a class `chalk_hookspecs` with `@hookspec` methods.
    """

    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        loaded: list[tuple[Plugin, Any]] = []
        # pluggy's own loader stops at the first broken plugin, and drops a second of the same name.
        for point in plugin_entry_points():
            assert point.dist is not None
            about = point.dist.metadata
            plugin = Plugin(about["Name"], about["Version"])
            self.plugins.append(plugin)
            try:
                loaded.append((plugin, point.load()))
            except (Exception, SystemExit) as error:
                plugin.error = describe(error)
        self.plugins.sort(key=lambda plugin: plugin.name)
        specs = [Hooks, *(module.chalk_hookspecs for _, module in loaded if hasattr(module, "chalk_hookspecs"))]
        for plugin, module in loaded:
            try:
                plugin.offers = _offers(module, specs)
            except Exception as error:
                plugin.error = describe(error)

    def all(self, kind: str) -> list[Any]:
        """Every descriptor of a kind, in order."""
        found = (entry for plugin in self.plugins for entry in plugin.offers.get(kind, ()))
        return sorted(found, key=lambda entry: (entry.order, entry.name))

    def get(self, kind: str, name: str, noun: str) -> Any:
        """The one descriptor with this name. `noun` is what an error calls it."""
        owners = self._owners[kind].get(name, [])
        if len(owners) > 1:
            names = " and ".join(plugin.name for plugin, _ in owners)
            raise UsageError(f"The {noun} {name!r} is offered by both {names}. Uninstall one of them.")
        if not owners:
            advice = self.broken_note() or " If a plugin offers it, install that: see docs/installing.md."
            raise UsageError(f"{unknown(noun, name, self._owners[kind])}{advice}")
        return owners[0][1]

    def load(self, kind: str, name: str, noun: str) -> Any:
        """The factory of the one descriptor with this name."""
        entry = self.get(kind, name, noun)
        try:
            return entry.load()
        except ChalkError:
            raise
        except Exception as error:
            owner = self._owners[kind][name][0][0].name
            raise ChalkError(f"The {noun} {name!r} of {owner} failed to import: {describe(error)}") from error

    @functools.cached_property
    def version(self) -> str:
        """Chalk's own."""
        return next(plugin.version for plugin in self.plugins if plugin.name == "chalk-core")

    def broken_note(self) -> str:
        """For an error about a missing name, which a broken plugin may have been meant to offer."""
        return "".join(f" The plugin {p.name} failed to load: {p.error}" for p in self.plugins if p.error)

    @functools.cached_property
    def _owners(self) -> dict[str, dict[str, list[tuple[Plugin, Any]]]]:
        owners: dict[str, dict[str, list[tuple[Plugin, Any]]]] = defaultdict(dict)
        for plugin in self.plugins:
            for kind, entries in plugin.offers.items():
                for entry in entries:
                    owners[kind].setdefault(entry.name, []).append((plugin, entry))
        return owners


def _offers(module: Any, specs: list[Any]) -> dict[str, list[Any]]:
    # One manager to a plugin, so that its mistakes stop no other.
    manager = pluggy.PluginManager("chalk")
    for spec in specs:
        manager.add_hookspecs(spec)
    manager.register(module)
    manager.check_pending()
    offers = {}
    for hook in manager.get_hookcallers(module) or ():
        entries = [entry for answer in hook() for entry in answer]
        offers[hook.name.removeprefix("chalk_")] = entries
        if not all(hasattr(entry, "name") and hasattr(entry, "order") for entry in entries):
            raise TypeError(f"{hook.name} must return a list of descriptors from chalk.plugin")
    return offers


@functools.cache
def registry() -> Registry:
    return Registry()


def builtin_tools() -> dict[str, str]:
    """Each built-in tool's name, with its `"module:attribute"`."""
    packs = registry().all("tool_providers")
    return {name: target for pack in packs if pack.builtin for name, target in pack.tools.items()}

"""Which tool each name means: the project's own, then a pack's, then the built-in one."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from chalk.engine.registry import builtin_tools, registry
from chalk.protocol.errors import UsageError, unknown


class ToolCatalog:
    def __init__(self, project: Path | None = None) -> None:
        self.targets = builtin_tools()
        self.owners = dict.fromkeys(self.targets, "built-in")
        self._clashes: dict[str, str] = {}
        for plugin in registry().plugins:
            for pack in plugin.offers.get("tool_providers", ()):
                if not pack.builtin:
                    self._add_pack(pack.tools, plugin.name)
        if project:
            self._add_own(project)

    def _add_pack(self, tools: Mapping[str, str], plugin: str) -> None:
        for name, target in tools.items():
            if self.owners.get(name, "built-in") != "built-in":
                self._clashes[name] = f"{self.owners[name]} and {plugin}"
            self.targets[name] = target
            self.owners[name] = plugin

    def _add_own(self, project: Path) -> None:
        for path in sorted(project.glob("src/environment/tools/[!_.]*.py")):
            self.targets[path.stem] = f"environment.tools.{path.stem}:{path.stem}"
            self.owners[path.stem] = f"src/environment/tools/{path.name}"
            self._clashes.pop(path.stem, None)

    def pick(self, names: Iterable[str]) -> Mapping[str, str]:
        """Each name with its `"module:attribute"`."""
        names = list(names)
        for name in names:
            if name not in self.targets:
                raise UsageError(f"{unknown('tool', name, self.targets)}{registry().broken_note()}")
            if name in self._clashes:
                raise UsageError(f"The tool {name!r} is offered by both {self._clashes[name]}. Uninstall one.")
        return {name: self.targets[name] for name in names}

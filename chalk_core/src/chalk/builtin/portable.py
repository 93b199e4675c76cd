"""A root venv of only what a project needs, for a sandbox that cannot borrow this whole environment."""

from pathlib import Path

from chalk import runtime
from chalk.engine.registry import registry
from chalk.runtime import venvs


def portable_packages(project: Path, platform: str | None) -> list[runtime.Source]:
    """What an index has is installed for `platform`, as uv names it. The rest is taken from this machine."""
    from_index, own = _split_by_origin(project)
    editable = [(path, name) for path, name in runtime.packages() if path not in venvs.package_sites()]
    return [(venvs.root_dependencies(from_index, platform), ""), *editable, *own]


def _split_by_origin(project: Path) -> tuple[list[str], list[runtime.Source]]:
    """The requirements that an index has, and the top-level files and folders of packages from anywhere else."""
    from packaging.requirements import Requirement

    plugins = [plugin for plugin in registry().plugins if plugin.offers.keys() & {"tool_providers", "task_loaders"}]
    waiting = [Requirement(plugin.name) for plugin in plugins]
    waiting += [each for each in venvs.declared(project) if any(venvs.distributions(each.name))]
    from_index = set()
    own = set()
    seen = set()
    while waiting:
        if (requirement := waiting.pop()) in seen:
            continue
        seen.add(requirement)
        found = next(venvs.distributions(requirement.name), None)
        if not found or not ("+" in found.version or found.read_text("direct_url.json")):
            from_index.add(f"{requirement.name}[{','.join(sorted(requirement.extras))}]{requirement.specifier}")
            continue
        tops = {file.parts[0] for file in found.files or () if file.suffix != ".pth"} - {"..", "__pycache__"}
        own |= {(Path(str(found.locate_file(top))), top) for top in tops}
        for each in map(Requirement, found.requires or ()):
            if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in {"", *requirement.extras}):
                waiting.append(each)
    return sorted(from_index), sorted(own)
